"""Whatever can write a submission: a run, a Hugging Face model, an endpoint, or a floor."""
