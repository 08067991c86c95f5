"""`geocog import`, on a small checkpoint and an agent that are laid out as the released ones."""

import json
import shutil

import pytest
import safetensors.torch
import torch
import transformers
from tokenizers import Regex, pre_tokenizers

import reduced
from geocog.bench.baseline import TwoCallBaseline
from geocog.models import upstream
from geocog.models.designs import surround
from geocog.models.geocot import release
from geocog.models.geocot.release_prompt import AGENT
from geocog.models.geocot.sampling import Projector
from geocog.models.geocot.text import PROSE, read_regions
from geocog.models.tokenizer import tiny_tokenizer
from geocog.planners import load_planner
from geocog.runtime.bundle import Bundle
from support import frames, liven

# Its words are made up; only the way in which it joins them is the release's.
SOURCE = '''
raise SystemExit("an import must not run this")
system_message = "Be careful."

def forward(self):
    navigation_commands = ["port", "ahead", "starboard"]
    view = "one view\\n"
    start = f"""{view}Past:{" ".join([f' {3-i}: ({t["x"]}, {t["y"]}, {t["heading"]})' for i, t in enumerate(h)])}"""
    moving = (f" [{command_str.upper()}] v {format_number(now.ego_velocity[0])}"
              f" a {format_number(now.ego_acceleration[1])}")
    question = f'{"".join(image_prompt_lines_str)}\\n{start}{moving} End with <GEO_COT>.'
'''  # noqa: E501
QWEN_SPLIT = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(release, "NUPLAN_FRONT", surround(112, 56)[0])
    monkeypatch.setitem(release._GEOMETRY_PX, "da3", (42, 42))
    (tmp_path / "code" / "agents").mkdir(parents=True)
    (tmp_path / "code" / "agents" / AGENT).write_text(SOURCE)
    tokenizer = tiny_tokenizer([SOURCE, "[PT, (+0, -0), (-0, +0)]"])
    bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(QWEN_SPLIT), "isolated"), bytewise]
    )
    marks = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<GEO_COT>"]
    tokenizer.add_special_tokens([*marks, "<GEO_TOKEN>"])
    folder = tmp_path / "checkpoint"
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)

    torch.manual_seed(0)
    shape = reduced.BACKBONES["qwen"]
    text = shape["text_config"] | {"vocab_size": 512, "tie_word_embeddings": True}
    architecture = upstream.architecture(shape | {"text_config": text, "tie_word_embeddings": True})
    qwen = liven(
        torch.nn.ModuleDict(
            {"backbone": transformers.Qwen2_5_VLForConditionalGeneration(architecture)}
        )
    )
    language = {
        name.replace("language_model.", "").replace("model.visual", "visual"): value
        for name, value in qwen.backbone.state_dict().items()
        if name != "lm_head.weight"
    }
    own = {f"geometric_model.{k}": v for k, v in reduced.makers_weights("da3-metric").items()}
    own |= {f"geometric_proj.{k}": v for k, v in Projector(reduced.WIDTH, 64).state_dict().items()}
    for index, shard in enumerate([language, own], 1):
        narrow = {name: value.bfloat16() for name, value in shard.items()}
        safetensors.torch.save_file(narrow, folder / f"model-0000{index}-of-00002.safetensors")
    geometric = {"geometric_model_type": "da3", "interleaved": "local", "roi_size": 2}
    flat = text | {k: shape[k] for k in ("model_type", "vision_config")}
    (folder / "config.json").write_text(json.dumps(flat | {"geometric_config": geometric}))
    return folder


def run_import(geocog, folder, *more):
    out = folder.parent / "bundle"
    return *geocog("import", folder, "--release", folder.parent / "code", "--out", out, *more), out


def change_shard(folder, index, change):
    path = folder / f"model-0000{index}-of-00002.safetensors"
    weights = {name: value.clone() for name, value in safetensors.torch.load_file(path).items()}
    change(weights)
    safetensors.torch.save_file(weights, path)


def test_an_imported_checkpoint_reads_the_releases_prompt_and_plans(geocog, folder):
    status, _, errors, out = run_import(geocog, folder)
    assert (status, errors) == (0, "")
    bundle = Bundle.open(out)
    model, planner = bundle.load_model(), load_planner(bundle, "eager")
    _, weights = upstream.read_checkpoint(str(folder))
    assert torch.equal(model.backbone.output.weight, weights["model.embed_tokens.weight"].float())
    assert torch.equal(model.geometric_proj.fc1.bias, weights["geometric_proj.fc1.bias"].float())
    assert bundle.manifest.trained

    first, second = frames(2, planner.cameras, seed=3)

    def number(value):
        return "0.0" if abs(round(value, 2)) <= 0.01 else f"{value:+.2f}"

    poses = first.history([-1.5, -1.0, -0.5, 0.0])
    past = " ".join(f" {3 - i}: ({', '.join(map(number, pose))})" for i, pose in enumerate(poses))
    expected = (
        "<|im_start|>system\nBe careful.<|im_end|>\n<|im_start|>user\n<|vision_start|>"
        f"<|vision_end|>\none view\nPast:{past} [UNKNOWN] v {number(first.ego.forward_mps)} "
        f"a {number(first.acceleration_mps2[1])} End with <GEO_COT>.<|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    words = [token for token in model.language.prompt(first) if token < 512]
    assert words == bundle.tokenizer.encode(expected).ids
    baseline = TwoCallBaseline(model)
    for frame in (first, second):
        assert planner.plan(frame).answer == baseline.plan(frame).answer


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (1, lambda w: w.pop("visual.merger.ln_q.weight"), "missing, such as model.visual.merger"),
        (1, lambda w: w.update(stray=torch.zeros(1)), "unexpected, such as stray"),
        (1, lambda w: w.update({"model.norm.weight": torch.zeros(3)}), "mismatched"),
        (2, lambda w: w.pop("geometric_proj.fc2.bias"), "missing, such as fc2.bias"),
        (2, lambda w: w.update({"geometric_model.x": torch.zeros(1)}), "unexpected, such as x"),
        (2, lambda w: w.pop("geometric_model.model.backbone.pretrained.pos_embed"), "pos_embed"),
        (2, lambda w: upstream.take(w, "geometric_model."), "--geometry"),
    ],
)
def test_a_key_too_many_or_too_few_is_refused(geocog, folder, index, change, cause):
    change_shard(folder, index, change)
    status, _, errors, out = run_import(geocog, folder)
    assert (status, cause in errors, out.exists()) == (2, True, False), errors


def test_the_geometry_model_may_come_separately(geocog, folder):
    change_shard(folder, 2, lambda weights: upstream.take(weights, "geometric_model."))
    (da3 := folder.parent / "da3").mkdir()
    shutil.copy(folder / "config.json", da3)
    safetensors.torch.save_file(reduced.makers_weights("da3-metric"), da3 / "model.safetensors")
    assert run_import(geocog, folder, "--geometry", da3)[0] == 0


def test_a_prompt_that_is_built_otherwise_is_refused(geocog, folder):
    agent = next(folder.parent.rglob(AGENT))
    agent.write_text(SOURCE.replace("ego_velocity[0]", "speed"))
    status, _, errors, _ = run_import(geocog, folder)
    assert (status, "not known: format_number(now.speed)" in errors) == (2, True)


def test_boxes_are_found_in_prose():
    prose = "A road-boundary at <0.5,0.2, 0.1, .6>, none at <0.3, 0.3, 0.3, 0.9> and <0, 0, 2, 1>"
    boxes, regions = read_regions({PROSE: prose}, 3)
    assert boxes.tolist() == [[0.1, 0.2, 0.5, 0.6], [0, 0, 1, 1], [0, 0, 0, 0]]
    assert [region.category for region in regions] == ["road-boundary", "unspecified"]
