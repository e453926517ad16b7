"""Translation and neural models. They need torch, which the "torch" extra installs."""

from tensorkg.extras import optional

optional("torch", "tensorkg.neural", extra="torch")

from tensorkg.neural.convolutions import ConvE, ConvKB  # noqa: E402
from tensorkg.neural.layers import ERMLP, NTN  # noqa: E402
from tensorkg.neural.translations import STransE, TransE, TransH, TransR  # noqa: E402
from tensorkg.neural.weext import WeExt  # noqa: E402

__all__ = ["ERMLP", "NTN", "ConvE", "ConvKB", "STransE", "TransE", "TransH", "TransR", "WeExt"]
