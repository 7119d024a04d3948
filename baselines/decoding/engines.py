"""The search in PyTorch that fits a model."""

from umlbench.baselines.decoding.beam import BeamSearch
from umlbench.baselines.decoding.mask_predict import MaskPredict
from umlbench.baselines.decoding.reranking import RerankedSearch
from umlbench.baselines.model.masked import MaskedTransformer
from umlbench.baselines.model.network import Network
from umlbench.baselines.model.transformer import Transformer


def engine_for(model: Network) -> BeamSearch:
    if isinstance(model, MaskedTransformer):
        return MaskPredict(model)
    if isinstance(model, Transformer) and "decoder_side" in (model.reconstructors or ()):
        return RerankedSearch(model)
    return BeamSearch(model)
