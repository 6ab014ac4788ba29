"""The model beside its baselines, as the terminal and the report both show it."""

from dataclasses import dataclass

from ...store.bundle.manifest import Manifest

WITHOUT_RANKER = "without its ranker"

_NOISE = 0.02
_SHOWN = ("auc", "ece", "ndcg@10", "recall@20", "coverage@10")


@dataclass(frozen=True)
class Summary:
    manifest: Manifest
    heading = "On held-out rows"

    def label(self, name: str) -> str:
        return self.manifest.model if name == "model" else name

    @property
    def metrics(self) -> list[str]:
        return [name for name in _SHOWN if name in self.manifest.metrics["model"]]

    @property
    def rows(self) -> dict[str, list[str]]:
        return {
            self.label(name): [f"{values[m]:.4f}" if m in values else "" for m in self.metrics]
            for name, values in self.manifest.metrics.items()
        }

    @property
    def warnings(self) -> list[str]:
        if not self.metrics:
            return ["There were too few rows to validate on, so this model is unmeasured."]
        metric = self.manifest.main_metric
        values = {name: found.get(metric, 0) for name, found in self.manifest.metrics.items()}
        return [
            f"The model lost: {name} ranked the held-out rows better ({metric})."
            for name, value in values.items()
            if value > values["model"] * (1 + _NOISE * (name == WITHOUT_RANKER))
        ]
