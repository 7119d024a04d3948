"""What the papers look at beyond a score: style, prompts, human judgements and contrastive pronouns."""
