"""Each baseline's terms against NumPy, on a network that is two matrices a pixel."""

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from tada_jax import methods, models, recipes
from tada_jax.methods import dual_mixing
from tada_jax.methods.networks import Networks
from tada_jax.models import weights
from tada_jax.models.compute import Compute
from tada_jax.models.initialisers import Declarations
from tada_jax.models.projection import Projection
from tada_jax.models.segmenter import ModelOutput
from tada_jax.ops import contrast, mixing, style
from tada_jax.sampling.batches import Crops
from tada_jax.taxonomy import PADDING, UNLABELLED, Taxonomy
from tada_jax.training import optimizer

C, SIDE = 3, 32
TAXONOMY = Taxonomy(("a", "b"), ("x", "y", "z"), ((2,), (0, 1)))
KEY = jax.random.key(0)


class Pixelwise(nn.Module):
    align_corners, heads, compute = True, 2, Compute()

    @nn.compact
    def __call__(self, images, groups=None):
        params = self.variables["params"]
        features = (images - 0.5) @ params["backbone"]
        heads = (features @ matrix for matrix in (params["head"]["classifier"], params["second"]))
        main, second = (head.transpose(0, 3, 1, 2) for head in heads)
        return ModelOutput(features, main, (second,))


def network(seed):
    backbone, main, second = np.random.default_rng(seed).normal(0, 2, (3, 4, 3)).astype("f")
    return {"backbone": backbone.T, "head": {"classifier": main}, "second": second}


def crops(seed, values):
    rng = np.random.default_rng(seed)
    images = rng.random((2, SIDE, SIDE, 3), np.float32) ** (1 + seed % 3)
    labels = rng.choice(np.uint8(values), (2, SIDE, SIDE))
    labels[:, -3:] = PADDING
    return Crops(images, labels, np.zeros(2, np.uint8), np.ones(2, bool), images[:, ::2, ::2])


MODEL, STUDENT, TEACHER = Pixelwise(), network(0), network(1)
MENTORS = [network(2), network(3)]
SOURCE, SHOTS = crops(0, [0, 1, UNLABELLED]), crops(1, [1, UNLABELLED])
LABELLED, PSEUDO = crops(2, [0, 1, 2, UNLABELLED]), crops(3, [0, 2, UNLABELLED])
TARGET, SECOND = crops(4, [UNLABELLED]), crops(5, [UNLABELLED])
BATCH = {"source": SOURCE, "shots": SHOTS, "labelled": LABELLED, "pseudo": PSEUDO}
BATCH |= {"target": TARGET, "second_target": SECOND}
MAPPED = np.where(SOURCE.labels < 2, 2 - 2 * SOURCE.labels, SOURCE.labels)  # the first candidates
INSIDE = TARGET.labels != PADDING


def stages(name, **options):
    return {
        stage.name: stage
        for stage in methods.build_method(TAXONOMY, True, name, **options).stages()
    }


def result(method, params=STUDENT, extras=None):
    mentors = [{"params": mentor} for mentor in MENTORS]
    networks = Networks(MODEL, params, TEACHER, {}, extras or method.init(MODEL, 0), mentors)
    batch = {name: BATCH[name] for name in method.streams}
    return method.loss(networks, jax.tree.map(jnp.asarray, batch), KEY)


def assert_terms(method, **expected):
    terms = jax.jit(lambda: result(method).terms)()
    assert {name: float(term) for name, term in terms.items()} == pytest.approx(expected, rel=2e-4)


def gradients(method, term):
    loss = jax.grad(lambda *trees: result(method, *trees).terms[term], (0, 1))
    return jax.jit(loss)(STUDENT, method.init(MODEL, 0))


def p(images, params=STUDENT, head=0):
    matrix = [params["head"]["classifier"], params["second"]][head]
    return special.softmax((np.float64(images) - 0.5) @ params["backbone"] @ matrix, -1)


def picked(images, labels, head=0):
    return p(images, head=head)[labels < C, labels[labels < C]]


def supervised(*pairs):
    """Pooled over `(images, labels)` pairs, with the auxiliary head at a tenth."""
    main, second = (
        -np.log(np.concatenate([picked(*pair[:2], head) for pair in pairs])).mean()
        for head in (0, 1)
    )
    return main + 0.1 * second


def entropy(images, params=STUDENT):
    return special.entr(p(images, params)).sum(-1)


def discriminate(params, x):
    for layer in range(5):
        x = np.pad(np.maximum(x, 0.2 * x) if layer else x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(x, (4, 4), (1, 2))[:, ::2, ::2]
        x = np.einsum("bhwcij,oijc->bhwo", windows, params[f"conv{layer}_filter"], optimize=True)
    return x


ON_SOURCE, ON_LABELLED = supervised((SOURCE.images, MAPPED)), supervised(LABELLED)
WITH_SHOTS = supervised((SOURCE.images, MAPPED), SHOTS)
JOINT = {"source": ON_SOURCE, "labelled": ON_LABELLED}


def test_the_supervised_rows():
    assert_terms(stages("source")[""].method, supervised=WITH_SHOTS)
    assert_terms(stages("target")[""].method, supervised=ON_LABELLED)
    assert_terms(stages("joint")[""].method, **JOINT)


def bce(scores, is_target):
    return np.logaddexp(0, -scores if is_target else scores).mean()


@pytest.mark.parametrize(
    ("name", "stage", "view", "error", "weight", "others"),
    [
        ("adaptseg", "", lambda p: p, bce, 0.001, {"supervised": WITH_SHOTS}),
        ("adaptseg_target", "", lambda p: p, bce, 0.001, JOINT),
        (
            "advent",
            "",
            lambda p: -p * np.log2(p) / np.log2(C),
            bce,
            0.001,
            {"supervised": WITH_SHOTS},
        ),
        (
            "iast",
            "warm_up",
            lambda p: p,
            lambda s, t: ((s - t) ** 2).mean(),
            0.05,
            {"supervised": WITH_SHOTS},
        ),
    ],
)
def test_adversarial_terms(name, stage, view, error, weight, others):
    method, fooling, telling = stages(name)[stage].method, 0, 0
    for head, params in enumerate(method.init(MODEL, 0)["discriminators"].values()):
        source, target = (
            discriminate(params, view(p(own.images, head=head)) * INSIDE[..., None])
            for own in (SOURCE, TARGET)
        )
        fooling += weight * (1, 0.2)[head] * error(target, False)
        telling += (error(source, False) + error(target, True)) / 2
    assert_terms(method, adversarial=fooling, discriminator=telling, **others)


def test_each_adversarial_term_moves_only_its_own_network():
    method = stages("adaptseg")[""].method
    for term, moved in {
        "adversarial": [{True}, {False}],
        "discriminator": [{False}, {True}],
    }.items():
        trees = gradients(method, term)
        assert [{bool(g.any()) for g in jax.tree.leaves(tree)} for tree in trees] == moved


def test_a_discriminator_has_its_own_adam_on_the_students_schedule():
    own = stages("adaptseg")[""].method.optimizers()
    descent = optimizer.build_optimizer(10, "sgd", 0.1, 1.0, 0.0, 0.0, 0.9, stop_at=0.6, own=own)
    params = {"head": jnp.zeros(()), "discriminators": jnp.zeros(())}
    moments, m, v, momentum = descent.init(params), 0, 0, 0
    for t, g in enumerate([0.5, -2.0, 3.0]):
        updates, moments = descent.update(dict.fromkeys(params, jnp.float32(g)), moments, params)
        m, v, momentum = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g, 0.9 * momentum + g
        adam = m / (1 - 0.9 ** (t + 1)) / np.sqrt(v / (1 - 0.99 ** (t + 1)))
        decay = (1 - 0.6 * t / 10) ** 0.9
        expected = {"head": -decay * momentum, "discriminators": -1e-4 * decay * adam}
        assert jax.tree.map(float, updates) == pytest.approx(expected, rel=1e-4)


def test_mme_lowers_the_entropy_by_the_features_and_raises_it_by_the_classifier():
    method = stages("mme")[""].method
    assert_terms(method, entropy=0.1 * entropy(TARGET.images)[INSIDE].mean(), **JOINT)
    grads, _ = gradients(method, "entropy")
    for part, sign in {"backbone": -1, "head": 1}.items():
        stepped = STUDENT | {
            part: jax.tree.map(lambda w, g: w - np.asarray(g), STUDENT[part], grads[part])
        }
        change = (entropy(TARGET.images, stepped) - entropy(TARGET.images))[INSIDE].mean()
        assert np.sign(change) == sign


def test_a_cosine_classifier_reads_unit_features_at_a_temperature():
    model = models.build_network("resnet_tiny", C, Compute(), rates=(99,), cosine=True)
    variables = weights.initial_variables(model, "", 0)
    features, logits, _ = jax.jit(model.apply)(variables, TARGET.images)
    unit = features / np.linalg.norm(features, axis=-1, keepdims=True)
    expected = unit @ variables["params"]["head"]["classifier"][:, 4] / 0.05  # the centre tap
    np.testing.assert_allclose(logits.transpose(0, 2, 3, 1), expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "beta"), [((32, 32), 0.09), ((21, 35), 0.2), ((32, 32), 0.01)])
def test_fda_swaps_the_centre_of_the_amplitude_spectrum(shape, beta):
    source, target = np.random.default_rng(0).random((2, 2, *shape, 3), np.float32)
    own, other = (np.fft.fftshift(np.fft.fft2(x, axes=(1, 2)), (1, 2)) for x in (source, target))
    b, amplitude = int(beta * min(shape)), np.abs(own)
    window = slice(None), *(slice(side // 2 - b, side // 2 + b + 1) for side in shape)
    amplitude[window] = np.abs(other)[window]
    spectrum = np.fft.ifftshift(amplitude * np.exp(1j * np.angle(own)), (1, 2))
    swapped = style.swap_amplitude(jnp.asarray(source), jnp.asarray(target), beta)
    np.testing.assert_allclose(swapped, np.fft.ifft2(spectrum, axes=(1, 2)).real, atol=1e-5)


@pytest.mark.parametrize(
    ("stage", "beta", "target"), [("beta_0.09", 0.09, TARGET), ("retrained", 0.01, PSEUDO)]
)
def test_fda_terms(stage, beta, target):
    restyled = style.swap_amplitude(jnp.asarray(SOURCE.images), jnp.asarray(target.images), beta)
    assert_terms(
        stages("fda")[stage].method,
        supervised=supervised((restyled, MAPPED), SHOTS),
        entropy=0.005 * (((entropy(target.images)[INSIDE] / np.log(C)) ** 2 + 1e-8) ** 2).mean(),
        **({"pseudo": supervised(PSEUDO)} if target is PSEUDO else {}),
    )


def test_iast_smooths_the_kept_pixels_and_sharpens_the_rest():
    assert_terms(
        stages("iast")["round_2"].method,
        pseudo=supervised(PSEUDO, SHOTS),
        smoothing=0.1 * -np.log(p(PSEUDO.images)[PSEUDO.labels < C]).mean() / C,
        entropy=3 * entropy(PSEUDO.images)[PSEUDO.labels == UNLABELLED].mean() / C,
    )


def test_cutmix_matches_the_teachers_mix():
    box = np.asarray(mixing.half_box(KEY, INSIDE.shape))[..., None]
    wanted = np.where(box, p(SECOND.images, TEACHER), p(TARGET.images, TEACHER))[INSIDE]
    errors = ((p(np.where(box, SECOND.images, TARGET.images))[INSIDE] - wanted) ** 2).sum(1)
    share = (wanted.max(1) >= 0.7).mean()
    assert 0 < share < 1
    method = stages("cutmix", confident=0.7)[""].method
    assert_terms(method, labelled=ON_LABELLED, consistency=share * errors.mean())


def test_dst_cbc_weighs_by_a_power_of_the_probability_without_its_gradient():
    method, own = stages("dst_cbc")["round_1"].method, picked(PSEUDO.images, PSEUDO.labels)
    assert_terms(method, labelled=ON_LABELLED, pseudo=(own**9 * -np.log(own)).mean())
    kept = PSEUDO.labels < C
    slopes = own[:, None] ** 9 * (p(PSEUDO.images)[kept] - np.eye(C)[PSEUDO.labels[kept]])
    expected = ((PSEUDO.images[kept] - 0.5) @ STUDENT["backbone"]).T @ slopes / len(own)
    np.testing.assert_allclose(
        gradients(method, "pseudo")[0]["head"]["classifier"], expected, atol=1e-5
    )


def test_colour_transfer_matches_each_lab_channel_as_opencv_has_them():
    def lab(images):
        return np.stack([cv2.cvtColor(image, cv2.COLOR_RGB2Lab) for image in images])

    images, wanted = 0.3 + 0.4 * SOURCE.images, 0.1 + 0.5 * TARGET.images
    ours, theirs = lab(images), lab(wanted)
    mean, deviation = (lambda x, f=f: f(x, (1, 2), keepdims=True) for f in (np.mean, np.std))
    moved = (ours - mean(ours)) / deviation(ours) * deviation(theirs) + mean(theirs)
    expected = np.stack([cv2.cvtColor(image, cv2.COLOR_Lab2RGB) for image in moved])
    actual = style.match_colours(*map(jnp.asarray, (images, images, wanted)))
    assert np.abs(actual - expected).mean() < 0.003 < 0.05 < np.abs(images - expected).mean()


def test_boxes_are_rectangles_of_the_papers_areas():
    half, free = (
        np.asarray(draw(KEY, (2000, 64, 48))) for draw in (mixing.half_box, mixing.cutmix_box)
    )
    for boxes in (half, free):
        np.testing.assert_array_equal(boxes, boxes.any(2)[:, :, None] & boxes.any(1)[:, None])
    np.testing.assert_allclose(half.mean((1, 2)), 0.5, atol=0.03)
    # A side s about a uniform centre keeps s - s^2 / 4 on average, and s^2 is uniform.
    assert free.mean() == pytest.approx(1 / 2 - 1 / 5 + 1 / 48, abs=0.01)


@pytest.mark.parametrize(("number", "labelled"), [(1, LABELLED), (2, PSEUDO)])
def test_dual_mixings_three_networks(number, labelled):
    plan = stages("dual_mixing")
    source = style.match_colours(
        *map(jnp.asarray, (SOURCE.images, SOURCE.thumbnail, TARGET.thumbnail))
    )
    sample = plan[f"{number}_sample"].method
    assert_terms(sample, source=supervised((source, MAPPED)), labelled=supervised(labelled))

    box = np.asarray(mixing.cutmix_box(jax.random.split(KEY)[1], INSIDE.shape))
    mixed = (
        np.where(box[..., None], source, labelled.images),
        np.where(box, MAPPED, labelled.labels),
    )
    assert_terms(plan[f"{number}_region"].method, mixed=supervised(mixed))

    mean = np.mean([p(TARGET.images, mentor) for mentor in MENTORS], 0)
    gap = special.rel_entr(mean, p(TARGET.images)).sum(-1)[INSIDE].mean()
    assert_terms(plan[f"{number}_student"].method, labelled=ON_LABELLED, distillation=0.5 * gap)


@pytest.mark.parametrize("variant", ["m_ct", "m_uct"])
def test_only_uct_weighs_the_contrast_by_the_teachers_confidence(variant, monkeypatch):
    name, options = recipes.ABLATIONS[variant]
    shapes = jax.ShapeDtypeStruct((2, 4), "float32"), jax.ShapeDtypeStruct((2,), bool)
    extras = {"projection": Declarations(Projection(), *shapes).initialise(0)["params"]}
    cells = jnp.arange(0, 2 * SIDE * SIDE, 7)
    monkeypatch.setattr(contrast, "sample_cells", lambda *_: (cells, cells >= 0))
    monkeypatch.setattr(contrast, "contrastive_loss", lambda *given: given[3].mean())
    found = jax.jit(lambda: result(stages(name, **options)[""].method, extras=extras))()
    confidence = p(found.pictures["mixed"], TEACHER).max(-1).ravel()[cells].mean()
    assert confidence < 0.95
    expected = 0.01 * (confidence if variant == "m_uct" else 1)
    assert found.terms["contrast"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("siblings", "share", "kept"), [(2, 0.1, 0.55), (3, 0.1, 0.4), (2, 1, 1)])
def test_rl_keeps_the_teachers_sibling_as_often_as_the_release(siblings, share, kept, monkeypatch):
    """With two siblings the third class is open, and unlabelled pixels always take it."""
    taxonomy, seen = Taxonomy(("a",), ("x", "y", "z"), (tuple(range(siblings)),)), []
    monkeypatch.setattr(
        mixing, "class_mask", lambda _, labels, __: seen.append(labels) or labels < 0
    )
    method = methods.build_method(taxonomy, True, "tada", relabel_share=share, contrast_weight=0)
    source = crops(0, [0, 0, 0, UNLABELLED])
    monkeypatch.setitem(BATCH, "source", source)
    labels = np.asarray(jax.jit(lambda: (result(method.at(1.0)), seen[0])[1])())
    taught = p(source.images, TEACHER).argmax(-1)
    asked = (source.labels == 0) & (taught < siblings)
    assert (labels == taught)[asked].mean() == pytest.approx(kept, abs=0.035)
    void = source.labels == UNLABELLED
    np.testing.assert_array_equal(labels[void], np.where(taught < siblings, UNLABELLED, 2)[void])


def test_the_baselines_have_their_authors_rates():
    def rates(name):
        config = recipes.paper("", name)
        own = config.optimizer
        heads = [own.head_rate * stage.rate for stage in stages(name).values()]
        return own.name, own.backbone_rate / own.head_rate, own.weight_decay, *heads

    assert rates("iast") == pytest.approx(("adam", 0.1, 5e-4, 1e-4, 2e-5, 3e-5, 2.5e-5, 2e-5))
    assert [stage.fix_statistics for stage in stages("iast").values()] == [False] + [True] * 4
    assert rates("cutmix") == pytest.approx(("adam", 0.1, 0, 3e-5))
    assert recipes.paper("", "cutmix").optimizer.power == 0


def test_who_learns_from_whom():
    def flow(name, **options):
        return {
            name: (stage.start, stage.mentors, stage.labelling and stage.labelling.stages)
            for name, stage in stages(name, **options).items()
        }

    assert flow("dual_mixing", rounds=2, region=False) == {
        "1_sample": ("", (), None),
        "1_student": ("", ("1_sample",), None),
        "2_sample": ("", (), ("1_student",)),
        "2_student": ("", ("2_sample",), None),
    }
    vanilla = flow("dual_mixing", vanilla=True)
    assert list(vanilla) == ["1_region", "1_sample", "1_student", "2_student", "3_student"]
    assert vanilla["3_student"] == ("", (), ("2_student",))
    assert isinstance(
        stages("dual_mixing", vanilla=True)["2_student"].method, dual_mixing.SelfTraining
    )
    assert flow("fda")["retrained"] == ("", (), ("beta_0.01", "beta_0.05", "beta_0.09"))
    assert flow("iast")["round_1"] == ("warm_up", (), ("warm_up",))
    assert flow("dst_cbc")["round_5"] == ("round_4", (), ("round_4",))
    for name in ("iast", "dst_cbc"):
        assert sum(stage.share for stage in stages(name).values()) == pytest.approx(1)
