"""Methods, stages and modules from outside the package."""

import dataclasses
import logging

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from trees import finish, logged, start

import tada_jax
from tada_jax import Predictor, Stage, UserError, cli, methods
from tada_jax.config.fields import Field
from tada_jax.methods.supervised import Source
from tada_jax.models.initialisers import KERNEL, Declarations


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(methods, "METHODS", dict(methods.METHODS))


@dataclasses.dataclass(frozen=True)
class Bias(tada_jax.Method):
    """Each of the head's biases has gradient 1, so SGD's first step lowers it by the rate."""

    streams = ("source",)

    def loss(self, networks, batch, key):
        measures = {"crops": batch["source"].images.mean()}
        for mentor in networks.mentor_variables:
            measures["mentor"] = mentor["params"]["head"]["bias"].mean()
        return tada_jax.Result({"bias": networks.student_params["head"]["bias"].sum()}, measures)


class Chain(tada_jax.Plan):
    def stages(self):
        bias = Bias(self.taxonomy, self.has_shots)
        return [
            Stage("first", bias, share=0.25),
            Stage("continued", bias, share=0.25, rate=0.5, start="first"),
            Stage("afresh", bias, share=0.25, rate=0.25, mentors=("continued",)),
        ]


def test_a_stage_has_its_own_start_rate_steps_crops_and_mentors(farm, tmp_path):
    tada_jax.register("chain", Chain)
    farm.edit("  val: {images: val/*, labels: val_labels/*}\n", "")
    sgd = {"optimizer__name": "sgd", "optimizer__head_rate": 2, "optimizer__weight_decay": 0}
    run = farm.train(tmp_path / "run", "chain,resnet_tiny", model__head="plain", **sgd)
    for stage, expected in {"first": -2, "continued": -3, "afresh": -0.5}.items():
        predictor = Predictor.load(run, stage=stage)
        assert predictor.step == 1
        np.testing.assert_allclose(predictor.variables["params"]["head"]["bias"], expected)
    rows = [logged(run / "stages" / stage)[0] for stage in ("first", "continued", "afresh")]
    assert len({row["crops"] for row in rows}) == 3
    assert rows[2]["mentor"] == -3


def test_the_teacher_is_the_students_mean_and_frozen_blocks_stay(farm, tmp_path):
    """Weight decay moves whatever is trained."""
    tada_jax.register("bias", Bias)
    farm.edit("  val: {images: val/*, labels: val_labels/*}\n", "")
    settings = {"steps": 2, "checkpoint_every": 1, "model__frozen_share": 0.5}
    run = farm.train(tmp_path / "run", "bias,dinov2_tiny", optimizer__weight_decay=1, **settings)
    first, last, teacher = (
        Predictor.load(run, **options).variables["params"]
        for options in ({"step": 1}, {}, {"teacher": True})
    )
    biases = [own["head"]["bias"][0] for own in (first, last, teacher)]
    assert biases[0] > biases[2] == pytest.approx((biases[0] + biases[1]) / 2)
    for block, is_frozen in {"block_0": True, "block_1": False}.items():
        before, after = (own["backbone"][block]["fc1"]["kernel"] for own in (first, last))
        assert np.array_equal(before, after) == is_frozen


OWN_FILE = """
from __future__ import annotations
import dataclasses, tada_jax

@dataclasses.dataclass(frozen=True)
class Pull(tada_jax.Method):
    weight: float = 1.0
    streams = ("source",)

    def loss(self, networks, batch, key):
        bias = networks.student_params["head"]["bias"]
        return tada_jax.Result({"pull": self.weight * (1 + bias.sum())})

tada_jax.register("pull", Pull)

def get_config(variant=""):
    return tada_jax.load_config(f"custom:{variant}")
"""


def test_a_method_in_a_config_file_trains_and_its_workdir_opens_without_it(farm, tmp_path):
    (file := tmp_path / "mine.py").write_text(OWN_FILE)
    settings = {"model__head": "plain", "method__weight": 3, "steps": 1}
    arguments = farm.arguments(run := tmp_path / "run", **settings)
    cli.main([*arguments, f"--config={file}:pull,resnet_tiny"])
    assert '"pull": 3.0' in (run / "metrics.jsonl").read_text()
    file.unlink()
    del methods.METHODS["pull"]
    assert "weight=3.0" in tada_jax.write_report(run).read_text()
    assert "mIoU" in finish(start(["evaluate", f"--workdir={run}"]))


def test_an_option_whose_type_is_imported_only_for_checking_takes_its_defaults():
    @dataclasses.dataclass
    class Options:
        weight: Undefined = 1.0

    assert Field.of(*dataclasses.fields(Options)).parse("weight", "3") == 3.0


def test_mistakes_in_a_method_or_a_config_are_named(farm, tmp_path):
    with pytest.raises(UserError, match="and a new one, unlike 'tada'"):
        tada_jax.register("tada", Bias)
    tada_jax.register("typo", type("Typo", (Source,), {"streams": ("sorce",)}))
    with pytest.raises(UserError, match=r"unknown stream 'sorce'\. Did you mean 'source'"):
        tada_jax.train(farm.config("typo"), tmp_path / "run")
    config = farm.config()
    config.stpes, config.data.zoom, config.method.dice = 3, 0.5, 1
    with pytest.raises(UserError, match=r"(?s)3 problems.*1 or more.*dice_weight.*mean 'steps'"):
        tada_jax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


class Mixed(nn.Module):
    @nn.compact
    def __call__(self, x):
        gamma = self.param("gamma", nn.initializers.constant(0.7), ())
        return gamma * nn.Dense(50)(x @ self.param("ours", KERNEL, (400, 100)))


def test_every_variable_starts_as_its_module_declares():
    x = np.ones((1, 400), np.float32)
    ours = Declarations(Mixed(), jax.ShapeDtypeStruct(x.shape, x.dtype)).initialise(0)
    for params in (ours["params"], nn.unbox(jax.jit(Mixed().init)(jax.random.key(0), x))["params"]):
        assert params["gamma"] == np.float32(0.7)
        assert params["ours"].std() == pytest.approx(400**-0.5, rel=0.03)
        assert params["Dense_0"]["kernel"].std() == pytest.approx(100**-0.5, rel=0.05)


def test_an_optimiser_starts_from_its_own_state():
    model = tada_jax.build_network("resnet_tiny", 2)
    state = tada_jax.create_state(
        model, tada_jax.initial_variables(model), optax.scale_by_rss(0.25)
    )
    assert {float(x) for leaf in jax.tree.leaves(state.optimizer) for x in np.unique(leaf)} == {
        0.25
    }


def test_quiet_shows_only_results(trained, capsys):
    cli.main(["evaluate", f"--workdir={trained[1]}", "--quiet"])
    assert capsys.readouterr().out.startswith("Step 150, 2 images")
    logging.getLogger("tada_jax").setLevel(logging.WARNING)
    tada_jax.evaluate(trained[1])
    logging.getLogger("tada_jax").setLevel(logging.INFO)
    assert capsys.readouterr() == ("", "")
