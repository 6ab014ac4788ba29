"""The ranker's ONNX graph: a few small networks over counts and context, and the final blend."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ...common.context import ContextField, first_codes
from ...common.impressions import FEATURES, ITEM_LIFT, PAIR_SKIPS, SITE_LOGIT
from ..nn.optimizers import Annealed, RowAdagrad

_MEMBERS, _WIDE, _NARROW, _CODE_WIDTH = 3, 64, 32, 6
_MIN_STEPS, _MAX_BATCH = 200, 512
_RATE = 0.003
_MISSING_SHARE = 0.05
"""Training hides a field this often, and all fields as often, so that requests may lack them."""
# Where a log has few repeated impressions, an ignored item still fades by this power of its skips.
_FIRST_FADING = -0.3
_CLIPPED_SHARE = 0.0005


class ClickNetwork(nn.Module):
    """logit = the site's logit + the item's lift + fading + the position's offset + a network.

    The network sees features clipped to the range of training. Past that, only the rest moves.
    """

    limits: Tensor
    moments: Tensor
    starts: Tensor
    in_network: Tensor
    log_exposures: Tensor

    def __init__(self, fields: Sequence[ContextField], features: NDArray[np.float32]) -> None:
        super().__init__()
        self._fields, sample = fields, torch.as_tensor(features[:: len(features) // 50_000 + 1])
        limits = sample.quantile(torch.tensor([_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]), dim=0)
        spread = sample.std(dim=0).clamp(min=0.3)
        # The site's rate moves every score alike, and tells the network only which day it is.
        spread[SITE_LOGIT] = torch.inf
        self.register_buffer("limits", limits)
        self.register_buffer("moments", torch.stack([sample.mean(dim=0), 1 / spread]))
        self.register_buffer("starts", torch.as_tensor(first_codes(fields)))
        self.register_buffer("in_network", torch.tensor([not f.is_position for f in fields]).long())
        offsets = [e if f.is_position else 1.0 for f in fields for e in f.exposures or [1] * f.size]
        self.register_buffer("log_exposures", torch.tensor(offsets).log())

        inputs = FEATURES + _CODE_WIDTH * len(fields)
        self.codes = nn.Parameter(0.1 * torch.randn(len(offsets), _CODE_WIDTH))
        self.first = nn.Linear(inputs, _MEMBERS * _WIDE)
        self.second = nn.Parameter(torch.randn(_MEMBERS, _WIDE, _NARROW) / math.sqrt(_WIDE))
        self.second_bias = nn.Parameter(torch.zeros(_MEMBERS, 1, _NARROW))
        self.last = nn.Parameter(torch.zeros(_MEMBERS, _NARROW, 1))
        self.fading = nn.Parameter(torch.tensor(_FIRST_FADING))
        self.position_weight, self.shift = (
            nn.Parameter(torch.ones(())),
            nn.Parameter(torch.zeros(())),
        )

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        """[members, pairs], from `features` [pairs, FEATURES] and `codes` [pairs, fields]."""
        inputs = (features.clamp(self.limits[0], self.limits[1]) - self.moments[0]) * self.moments[
            1
        ]
        # A sum's rounding in ONNX Runtime depends on its row's place in the batch, which would
        # break ties between items. In double precision, that error is rounded away.
        precision = torch.float32 if self.training else torch.float64
        logit = features[:, SITE_LOGIT] + self.shift + features[:, ITEM_LIFT]
        logit = logit + self.fading * features[:, PAIR_SKIPS]
        if self._fields:
            embedded = functional.embedding(codes * self.in_network + self.starts, self._table())
            inputs = torch.cat([inputs, embedded.flatten(1)], dim=1)
            exposures = self.log_exposures[codes + self.starts].to(precision)
            logit = logit + self.position_weight * exposures.sum(dim=1).float()
        hidden = self.first(inputs).relu().view(-1, _MEMBERS, _WIDE).transpose(0, 1)
        hidden = (hidden @ self.second + self.second_bias).relu()
        return logit + (hidden.to(precision) @ self.last.to(precision)).squeeze(2).float()

    def _table(self) -> Tensor:
        """A numeric field learns the change from range to range, so that near ones are alike."""
        parts = self.codes.split([field.size for field in self._fields])
        return torch.cat(
            [
                part if field.edges is None else torch.cat([part[:1], part[1:].cumsum(dim=0) / 2])
                for field, part in zip(self._fields, parts, strict=True)
            ]
        )

    def fit(self, features: Tensor, codes: Tensor, clicked: Tensor, lifts: Tensor) -> None:
        """Each member learns on its own, so that their mean is steadier than any of them.

        `lifts` is how much the features overstate the logit of each row.
        """
        # A small log is soon learned by heart.
        epochs = int(np.clip(math.sqrt(len(clicked)) / 40, 3, 12))
        size = int(np.clip(epochs * len(clicked) // _MIN_STEPS, 16, _MAX_BATCH))
        batches = [b for _ in range(epochs) for b in torch.randperm(len(clicked)).split(size)]
        parameters = [(parameter, _RATE, parameter.dim() > 1) for parameter in self.parameters()]
        optimizer = Annealed(RowAdagrad([]), parameters, len(batches))
        for batch in batches:
            kept = torch.rand(len(batch), 1 + codes.shape[1], device=codes.device) > _MISSING_SHARE
            kept = (kept[:, 1:] & kept[:, :1]) | (self.in_network == 0)
            logits = self(features[batch], codes[batch] * kept) - lifts[batch]
            wanted = clicked[batch].float().expand_as(logits)
            functional.binary_cross_entropy_with_logits(logits, wanted).backward()
            optimizer.step()
            optimizer.zero_grad()


class RankerOutput(NamedTuple):
    logit: Tensor


class Ranker(nn.Module):
    """A weighted sum of the `terms`. A user with likes has other weights than one without.

    Args:
        network: None for a log without impressions, where the score is the whole logit.
        blend: [2, terms], with the weights for users without likes first.
    """

    blend: Tensor

    def __init__(self, network: ClickNetwork | None, blend: NDArray[np.floating]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("blend", torch.as_tensor(blend).float())

    def forward(
        self, features: Tensor, codes: Tensor, score: Tensor, affinities: Tensor, personal: Tensor
    ) -> RankerOutput:
        parts = terms(self.network, features, codes, score, affinities)
        return RankerOutput((parts * self.blend[personal]).double().sum(dim=1).float())


def terms(
    network: ClickNetwork | None, features: Tensor, codes: Tensor, score: Tensor, affinities: Tensor
) -> Tensor:
    """[pairs, 4 + fields]: the network's logit, the score, whether it has one, 1 and affinities."""
    logit = has_score = torch.zeros_like(score)
    if network:
        # A new item has a taste of zero, which is no verdict against it.
        logit, has_score = (
            network(features, codes).double().mean(dim=0).float(),
            (score.abs() > 1e-4).float(),
        )
    columns = torch.stack([logit, score, has_score, torch.ones_like(score)], dim=1)
    return torch.cat([columns, affinities], dim=1)
