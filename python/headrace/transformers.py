"""Loaders for accelerate and for the Hugging Face Trainer, which must not shard them again."""

from collections.abc import Iterator
from typing import Any

import transformers
from accelerate.state import GradientState
from accelerate.utils import send_to_device
from transformers.trainer_callback import ExportableState

from headrace._dataset import Dataset
from headrace._errors import UsageError
from headrace._loader import Loader
from headrace._output import Batch

__all__ = ["PreparedLoader", "Trainer", "prepare"]


class PreparedLoader:
    """A loader as accelerate expects one: on its device, and telling when an epoch ends."""

    def __init__(self, loader: Loader, device: Any) -> None:
        if not isinstance(loader, Loader) or loader.output != "torch":
            raise UsageError('this needs an hr.Loader with output="torch"')
        self.loader = loader
        self.end_of_dataloader = False
        self.remainder = 0  # of the last step, the samples that are no padding; 0 for all
        self._device = device

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "loader"), name)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        loader, state = self.loader, GradientState()
        epoch, batches = loader.epoch, iter(loader)
        if loader.last_batch == "pad" and isinstance(loader.dataset, Dataset):
            step = loader.batch_size * loader.world_size
            self.remainder = len(loader.dataset) * loader.repeats % step
        self.end_of_dataloader = False
        state._add_dataloader(self)
        try:
            for batch in batches:
                self.end_of_dataloader = loader.epoch != epoch
                yield send_to_device(batch, self._device, non_blocking=True)
        finally:
            state._remove_dataloader(self)


def prepare(loader: Loader, accelerator: Any, *, checkpoint: bool = True) -> PreparedLoader:
    """In place of `accelerator.prepare(loader)`.

    With `checkpoint`, the accelerator's `save_state` and `load_state` carry the loader's position.
    """
    prepared = PreparedLoader(loader, accelerator.device)
    if checkpoint:
        accelerator.register_for_checkpointing(loader)
    return prepared


class HeadraceLoaderState(transformers.TrainerCallback, ExportableState):
    """Keeps the training loader's state in a checkpoint's trainer_state.json, under this name."""

    _loader: PreparedLoader | None = None

    def state(self) -> dict[str, Any]:
        saved = None if self._loader is None else self._loader.state_dict()
        return {"args": {}, "attributes": {"saved": saved}}

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not isinstance(kwargs["train_dataloader"], PreparedLoader):
            return
        self._loader = kwargs["train_dataloader"]
        entry = state.stateful_callbacks.setdefault(type(self).__name__, {})
        if state.global_step == 0 or args.ignore_data_skip:
            return
        if not (saved := entry.get("attributes", {}).get("saved")):
            raise UsageError(
                "the checkpoint has no loader state; ignore_data_skip=True starts the epoch again"
            )
        self._loader.load_state_dict(saved)
        if not isinstance(self._loader.dataset, Dataset):
            return
        each_epoch = -(-len(self._loader) // args.gradient_accumulation_steps)
        epoch, updates = divmod(state.global_step, each_epoch)
        if (self._loader.epoch, self._loader.step) != (
            epoch,
            updates * args.gradient_accumulation_steps,
        ):
            raise UsageError(
                "the Trainer counts steps, so it resumes only with the same number of samples in "
                "an update (ranks x batch_size x gradient_accumulation_steps); "
                "ignore_data_skip=True starts the epoch again"
            )


class Trainer(transformers.Trainer):
    """A Trainer whose `train_dataset` and `eval_dataset` may be loaders.

    Their batches go to the model as they are. Checkpoints carry the training loader's position.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
            raise UsageError(f"transformers {transformers.__version__} is too old for this Trainer")
        super().__init__(*args, **kwargs)
        self.add_callback(HeadraceLoaderState())

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return super().get_train_dataloader()
        if not self.train_dataset.ordered:
            raise UsageError("the Trainer counts steps, so its loader needs ordered=True")
        return PreparedLoader(self.train_dataset, self.args.device)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, PreparedLoader):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def _for_evaluation(self, loader: Loader) -> PreparedLoader:
        if loader.world_size > 1 and loader.last_batch == "shrink":
            raise UsageError(
                'the Trainer gathers equal batches; give the evaluation loader last_batch="pad"'
            )
        return PreparedLoader(loader, self.args.device)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        known: Any = self.eval_dataset
        chosen = known[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        chosen = known if chosen is None else chosen
        if isinstance(chosen, Loader):
            return self._for_evaluation(chosen)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._for_evaluation(test_dataset)
        return super().get_test_dataloader(test_dataset)
