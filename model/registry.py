"""The models, by the names that `--model` takes."""

from .base import AnyModel
from .danser.model import Danser
from .gcmc import Gcmc
from .kgat.model import Kgat
from .kni.model import Kni
from .paper.model import PaperKni
from .score.model import SCoRe

MODELS: dict[str, type[AnyModel]] = {
    "kni": Kni,
    "kni-paper": PaperKni,
    "kgat": Kgat,
    "danser": Danser,
    "gcmc": Gcmc,
    "score": SCoRe,
}
