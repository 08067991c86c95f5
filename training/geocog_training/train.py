"""Runs a recipe and writes its bundle. Each stage starts from a bundle and ends in one."""

import logging
from collections.abc import Sequence
from pathlib import Path

import filelock
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedType

from geocog.cache import fingerprint
from geocog.models.designs import GeoCotDesign
from geocog.models.factory import Model, create_geocot, create_wcog
from geocog.models.stages import place
from geocog.models.wcog.model import WCog
from geocog.planners import open_bundle
from geocog.runtime.bundle import MANIFEST, Bundle, Training, TrainingStage, check_free, save_bundle
from geocog.scene.errors import ConfigError
from geocog_training import checkpoints
from geocog_training.closed_loop import OwnDriving, validate
from geocog_training.data import corpus
from geocog_training.data.batches import Draws, Reader
from geocog_training.data.frames import Format
from geocog_training.data.shards import Origin, Shard, ShardRecipe
from geocog_training.estimate import Estimate
from geocog_training.features import FeatureCache, split_needs
from geocog_training.labels.game import PHRASES
from geocog_training.loop import fit
from geocog_training.machine import accelerated, fast_attention
from geocog_training.recipe import Recipe
from geocog_training.stages import Grpo, Stage
from geocog_training.tasks.geocot import Grounding
from geocog_training.tasks.perception import PRIOR_LOGIT
from geocog_training.tasks.registry import create_task

_log = logging.getLogger("geocog.training")
_NEEDS = {
    "trajectory": "a drive",
    "regions": "boxes or region labels",
    "reasoning": "boxes or Game-CoT labels",
    "vqa": "questions and answers",
    "boxes": "boxes",
    "truth": "the simulator's depth",
    "scene": "boxes, a map and a route",
}
_HOW = {"stages", "data", "precision", "cache_features", "loaders", "checkpoint_s", "run"}


class _Run:
    """Its folder has one for each stage, named by all that led to it. So an interrupted run goes on
    where it stopped, and one that differs only in later stages shares the earlier ones.
    """

    def __init__(self, recipe: Recipe, folder: Path, accelerator: Accelerator) -> None:
        self._recipe, self._folder, self._accelerator = recipe, folder, accelerator
        self._init = open_bundle(recipe.init, recipe.planner) if recipe.init else None
        design = self._init.manifest.model if self._init else recipe.model
        self._form = Format.of(design, recipe.regions == "objects")
        self._origins = [Origin(data, self._form) for data in recipe.data]
        self._scenes = [origin.shards() for origin in self._origins]
        keys = [scene.key for own in self._scenes for scene in own]
        start = recipe.model_dump_json(exclude=_HOW), keys, self._init and self._init.id
        self._keys = [
            fingerprint([], start, recipe.stages[:done]) for done in range(len(recipe.stages) + 1)
        ]
        self._joining = [recipe.joining(stage) for stage in recipe.stages]
        self._learning: list[Shard] = []
        self._held: list[Shard] = []
        if small := [s for s in recipe.stages if s.batch < accelerator.num_processes]:
            raise ConfigError(f"the batch of {small[0].task} is less than the number of processes")

    def _stage_folder(self, done: int) -> Path:
        task = self._recipe.stages[done - 1].task if done else "start"
        return self._folder / f"{done}-{task}-{self._keys[done]}"

    def _finished(self, done: int) -> bool:
        return (self._stage_folder(done) / "bundle" / MANIFEST).exists()

    def _new_model(self) -> Model:
        if self._init:
            return self._init.load_model()
        torch.manual_seed(self._recipe.seed)
        design = self._recipe.model.model_copy(update={"dtype": "float32"})
        if isinstance(design, GeoCotDesign):
            return create_geocot(design)
        model = create_wcog(design, phrases=PHRASES)
        # Perception that never gets to learn must then see nothing, and not phantoms.
        torch.nn.init.zeros_(model.tracker.classify.weight)
        torch.nn.init.constant_(model.tracker.classify.bias, PRIOR_LOGIT)
        return model

    def estimate(self) -> Estimate:
        found, recipe, state = Estimate(), self._recipe, self._accelerator
        later = [Origin(more, self._form).shards() for more, _ in self._joining if more]
        for own in (*self._scenes, *later):
            found.add_data(own)
        left = [stage for done, stage in enumerate(recipe.stages, 1) if not self._finished(done)]
        model = self._new_model() if left else None
        for stage in left:
            found.add_stage(task := create_task(model, stage, recipe.seed), recipe, state)
            task.finish()
        _log.info("%d scenes; %s", sum(map(len, self._scenes)), found)
        found.check(self._folder, state.device, state.distributed_type == DistributedType.FSDP)
        return found

    def _read(self, scenes: Sequence[ShardRecipe], share: float) -> None:
        apart = corpus.held_out(scenes, share) | {s.recipe.scene.group for s in self._held}
        for shard in corpus.build(scenes, self._accelerator):
            (self._held if shard.recipe.scene.group in apart else self._learning).append(shard)

    def _record(self, before: Training | None, stage: TrainingStage | None) -> Training:
        drives, (low, high) = corpus.described(self._learning)
        ways = [way for origin in self._origins if origin.labels for way in origin.labels.methods]
        labels = "; ".join(
            [
                "trajectories as driven, or in the simulator the expert's",
                *ways,
                "other labels by rule",
            ]
        )
        before = before or Training(drives=(), steps=0, speed_range_mps=(low, high), labels="")
        return Training(
            drives=tuple({d.name: d for d in (*before.drives, *drives)}.values()),
            steps=before.steps + (stage.steps if stage else 0),
            speed_range_mps=(
                min(low, before.speed_range_mps[0]),
                max(high, before.speed_range_mps[1]),
            ),
            labels=labels,
            stages=(*before.stages, *filter(None, [stage])),
        )

    def _store(self, done: int, model: Model, training: Training) -> None:
        imported = self._init.manifest.imported if self._init else None
        save_bundle(model, self._stage_folder(done) / "bundle", training, imported)

    def _start(self) -> None:
        model = self._new_model()
        if isinstance(model, WCog) and not self._init:
            scales = corpus.normalisation(self._learning, model.config)
            model.config = model.config.model_copy(update={"normalisation": scales})
        self._store(
            0, model, self._record(self._init.manifest.training if self._init else None, None)
        )

    def _learn(self, done: int, stage: Stage, start: Bundle) -> None:
        recipe, state, folder = self._recipe, self._accelerator, self._stage_folder(done)
        shards = self._learning, self._held
        if isinstance(stage, Grpo) and (most := stage.drives):
            usable = [[shard for shard in side if shard.recipe.origin.reopens] for side in shards]
            shards = usable[0][:: -(-len(usable[0]) // most) or 1], usable[1][:most]
        learning, held = (Draws(side, stage.kinds, [recipe.seed, done]) for side in shards)
        for kind in sorted(stage.kinds.keys() - {*learning.kinds}):
            what = (
                f"{stage.task} goes without {kind}"
                if learning.kinds
                else f"{stage.task} is left out"
            )
            _log.warning("%s: it needs %s, and the data has none", what, _NEEDS[kind])
        if not learning.kinds:
            if state.is_main_process:
                self._store(done, start.load_model(), self._record(start.manifest.training, None))
            return
        task = create_task(start.load_model(), stage, recipe.seed).to(state.device)
        if isinstance(task, Grounding):
            task.regions_known = bool(Draws(self._learning, {"regions": 1}, []))
        features, arrays = split_needs(task, recipe.cache_features)
        stored = FeatureCache(task.model, state, recipe.blank).fill(
            features, [*shards[0], *shards[1]]
        )
        read = Reader(arrays, stored, task.memory_s, recipe.blank)
        weights, steps, (before, after) = fit(task, (learning, held), read, recipe, state, folder)
        state.free_memory()
        if after:
            changes = (
                f"{name} {before.get(name, value):.3g} to {value:.3g}"
                for name, value in after.items()
            )
            _log.info("%s, on held-out scenes: %s", stage.task, ", ".join(changes))
        if state.is_main_process:
            # A model of its own, since FSDP leaves the trained one in pieces.
            task = create_task(start.load_model(), stage, recipe.seed)
            task.load_state_dict(weights)
            record = TrainingStage(task=stage.task, steps=steps, before=before, after=after)
            self._store(done, task.finish(), self._record(start.manifest.training, record))
            checkpoints.remove(folder)

    def train(self, out: Path) -> Bundle:
        recipe, state = self._recipe, self._accelerator
        self._read([scene for own in self._scenes for scene in own], recipe.validation)
        if not self._held:
            _log.warning("no scene is held out, so the bundle will be unvalidated")
        if state.is_main_process and not self._finished(0):
            self._start()
        for done, stage in enumerate(recipe.stages, 1):
            state.wait_for_everyone()
            start = Bundle.open(self._stage_folder(done - 1) / "bundle")
            more, own = self._joining[done - 1]
            if more:
                self._read(Origin(more, self._form).shards(), 0)
            if own:
                self._read(Origin(own, self._form, (start.id, OwnDriving(start.path))).shards(), 0)
            finished = self._finished(done)
            state.wait_for_everyone()
            if not finished:
                self._learn(done, stage, start)
        if state.is_main_process:
            last = Bundle.open(self._stage_folder(len(recipe.stages)) / "bundle")
            validation = validate(last, self._held) if last.manifest.trained else None
            place(model := last.load_model(), "cpu", getattr(torch, recipe.model.dtype))
            save_bundle(model, out, last.manifest.training, last.manifest.imported, validation)
        state.wait_for_everyone()
        return Bundle.open(out)


def train(recipe: Recipe, out: Path, check_only: bool = False) -> Bundle | None:
    """Checkpoints, logs and each stage's bundle go to `recipe.run`, by default beside `out`."""
    if not recipe.data:
        raise ConfigError("the recipe names no data; add --data PATH")
    check_free(out)
    folder = recipe.run or out.resolve().with_name(f"{out.resolve().name}.run")
    with accelerated(recipe.precision) as accelerator, fast_attention(accelerator):
        run = _Run(recipe, folder, accelerator)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / f".lock-{accelerator.process_index}").acquire(
                blocking=False
            )
        except filelock.Timeout:
            raise ConfigError(
                f"another run is using {folder}; wait, or give another --out"
            ) from None
        with lock:
            run.estimate()
            return None if check_only else run.train(out)
