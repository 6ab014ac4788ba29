"""One run of `kni train`, from the files to the closing summary."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rich import box
from rich.table import Table

from ..common.errors import InputError
from ..store.bundle.folder import Bundle, check_destination
from .data.corpus import Corpus, build_corpus
from .evaluation.held_back import hold_back
from .evaluation.summary import Summary
from .export.bundle import write_bundle
from .progress import Progress
from .read import ReadOptions, read_dataset, read_interactions
from .read.messages import counted
from .report import REPORT
from .training.checkpoint import clear_killed_exports
from .training.continued import continue_training
from .training.distributed import distributed_context
from .training.train import TrainConfig, complete, train


@dataclass(frozen=True)
class Inputs:
    files: Sequence[str]
    kg: str | None = None
    items: str | None = None
    social: str | None = None
    valid: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    users: str | None = None
    hold_back_hours: float = 0.0
    text_model: str | None = None

    def read(self, reach: int, progress: Progress, now: float | None = None) -> Corpus:
        dataset = read_dataset(
            self.files,
            kg=self.kg,
            items=self.items,
            social=self.social,
            users=self.users,
            options=self.options,
        )
        progress.say("\n".join(dataset.describe()))
        log, now = dataset.interactions, now or time.time()
        if future := int((log.time > now).sum()):
            progress.say(
                f"Moved {counted(future, 'row')} dated in the future into the past; "
                "check the log's clock and time zone."
            )
        options = replace(self.options, positive_rating=log.positive_rating, context_optional=True)
        valid = read_interactions([self.valid], options, log.erased_at) if self.valid else None
        listed = dataset.catalogue.titles if dataset.catalogue else ()
        valid = valid and valid.spelled_as([*log.item.values, *listed])
        held = None
        if self.hold_back_hours:
            log, held = hold_back(log, self.hold_back_hours, now)
            progress.say(f"Held back {counted(len(held.time), 'row')} for `kni publish`.")
        corpus = build_corpus(
            replace(dataset, interactions=log), valid, reach, now, self.text_model, progress
        )
        return replace(corpus, held_back=held, float_items=log.float_items)


def run_training(
    inputs: Inputs,
    config: TrainConfig,
    out: Path,
    device: str,
    note: str | None = None,
    tune_minutes: float | None = None,
    start: str | Path | None = None,
) -> Bundle | None:
    """Returns the bundle, in the process that wrote it. `start` is a bundle to go on from."""
    check_destination(out)
    if start and tune_minutes:
        raise InputError(
            "--from keeps the earlier bundle's settings, so it does not go with --tune"
        )
    with distributed_context(device) as context:
        progress = Progress(quiet=not context.is_main)
        if context.is_main:
            clear_killed_exports(out)
        earlier = Bundle.open(Path(start)) if start else None
        # All processes must agree on which rows are in the future.
        corpus = inputs.read(config.settings.reach, progress, context.broadcast(time.time()))
        continued = earlier and continue_training(earlier, corpus, config, context, progress)
        if continued:
            trained = continued
        elif tune_minutes:
            from .training.tune import tune  # Other runs need not wait for Optuna to load.

            trained = tune(corpus, config, context, progress, tune_minutes)
            trained = complete(corpus, trained, context, progress)
        else:
            trained = train(corpus, config, context, progress, out)
    if not context.is_main:
        return None
    bundle = write_bundle(corpus, trained, out, note)
    if continued:
        progress.say("Its metrics and its report are those of the last full training.")
    else:
        _show(Summary(bundle.manifest), progress)
        progress.say(f"The charts are in {out / REPORT}.")
    progress.say(f"Wrote {out}. Serve it with `kni serve {out}`.")
    return bundle


def _show(summary: Summary, progress: Progress) -> None:
    if summary.metrics:
        table = Table(summary.heading, *summary.metrics, box=box.SIMPLE_HEAD)
        for label, cells in summary.rows.items():
            table.add_row(label, *cells)
        progress.say(table)
    for warning in summary.warnings:
        progress.say(warning)
