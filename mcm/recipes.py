"""Named methods, from keyword arguments. Each returns a `mcm.training.Objective`, and they add.

A recipe's batches hold N x ... items of the two domains as "a" and "b". Its networks are "a_to_b"
and, if it has a critic, "critic_b". A critic returns logits or, for feature matching, a pair of its
logits and a list of hidden activations. Below, h is "a_to_b" and D is "critic_b"; the passes
"fake_b", "judged_b" and "judged_fake_b" hold h(a), D(b) and D(h(a)).

Most recipes share these arguments, where a weight of 0 leaves its term out:

    adversarial         The weight of the critic's judgement in the mapping's loss.
    feature_matching    The weight of `losses.feature_matching` between D(b) and D(h(a)).
    published_features  That loss's `published`.
    intensity           The weight of `losses.intensity` between b and h(a).
    circularity         The weight of the risk between a and h'(h(a)), and between b and h(h'(b)).
                        Unless it is 0, h' is trained too: the network "b_to_a", with "critic_a".
    identity            The weight of E |h(b) - b|, and likewise for h'.
    curriculum          For this many updates, circularity and identity are scaled by 0.01 and the
                        mappings' other terms by 0.99; then all by 0.5. With 0, none is scaled.
    one_to_many         Leaves out the terms that would bring b back from A, which cannot succeed
                        where h reads noise and several items of B share one of A.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import optax

from mcm import losses
from mcm.training import Objective, Pass, Term

__all__ = [
    "cyclegan",
    "discogan",
    "distillation",
    "gan_only",
    "projected_gan",
    "set_transport",
    "supervised",
    "transport",
    "wgan",
    "wgan_gp",
]

_Loss = Callable[..., jax.Array]
_Match = Callable[[str], Objective]  # makes outputs look like a target side, "a" or "b"

_OTHER = {"a": "b", "b": "a"}
_EARLY_SHARE, _LATE_SHARE = 0.01, 0.5  # of circularity in DiscoGAN's objective
_CROSS_ENTROPY = losses.cross_entropy_critic, losses.cross_entropy_generator
_LEAST_SQUARES = losses.least_squares_critic, losses.least_squares_generator
_WASSERSTEIN = losses.wasserstein_critic, losses.wasserstein_generator


def gan_only(
    *,
    adversarial: float = 1.0,
    feature_matching: float = 0.0,
    published_features: bool = False,
    intensity: float = 0.0,
) -> Objective:
    """A GAN from A to B: h minimises -E log D(h(a)), and D its cross-entropy.

    >>> list(recipes.gan_only().passes)
    ['fake_b', 'judged_b', 'judged_fake_b']
    """
    return _gan(_CROSS_ENTROPY, adversarial, feature_matching, published_features, intensity)("b")


def discogan(
    *,
    adversarial: float = 1.0,
    feature_matching: float = 0.0,
    published_features: bool = False,
    intensity: float = 0.0,
    circularity: float = 1.0,
    identity: float = 0.0,
    curriculum: int = 0,
    one_to_many: bool = False,
) -> Objective:
    """`gan_only` both ways, with E (h'(h(a)) - a)^2 for circularity: the mapping paper's Eq. 3.

    >>> published = recipes.discogan(adversarial=0.1, feature_matching=0.9, published_features=True)
    >>> list(published.players)
    ['a_to_b', 'critic_b', 'b_to_a', 'critic_a']
    """
    match = _gan(_CROSS_ENTROPY, adversarial, feature_matching, published_features, intensity)
    return _tied(match, losses.squared_risk, circularity, identity, curriculum, one_to_many)


def cyclegan(
    *,
    adversarial: float = 1.0,
    feature_matching: float = 0.0,
    published_features: bool = False,
    intensity: float = 0.0,
    circularity: float = 10.0,
    identity: float = 0.0,
    curriculum: int = 0,
    one_to_many: bool = False,
) -> Objective:
    """A least-squares GAN both ways, with E |h'(h(a)) - a| for circularity.

    h minimises E (D(h(a)) - 1)^2, and D minimises (E (D(b) - 1)^2 + E D(h(a))^2) / 2.

    >>> recipes.cyclegan(identity=5.0).passes["kept_b"]
    Pass(network='a_to_b', reads='b', player='mapping')
    """
    match = _gan(_LEAST_SQUARES, adversarial, feature_matching, published_features, intensity)
    return _tied(match, losses.absolute_risk, circularity, identity, curriculum, one_to_many)


def projected_gan(
    *,
    adversarial: float = 1.0,
    colour: float = 10.0,
    circularity: float = 0.0,
    identity: float = 0.0,
    curriculum: int = 0,
    one_to_many: bool = False,
) -> Objective:
    """A hinge GAN for images, whose critic reads the features F of a frozen network "backbone_b".

    h minimises -E D(F(h(a))) + colour * `losses.colour_energy(b, h(a))`. Circularity is
    E |h'(h(a)) - a|, and then needs a "backbone_a" too. `networks.load_backbone` gives F, and
    `networks.ProjectedCritic` is a D that suits it.

    >>> recipes.projected_gan().players
    {'a_to_b': 'mapping', 'backbone_b': None, 'critic_b': 'critic'}
    """

    def match(side: str) -> Objective:
        passes, real, fake = _mapped(side), side, f"fake_{side}"
        for images in (real, fake):
            passes[f"seen_{images}"] = Pass(f"backbone_{side}", images, player=None)
            passes[f"judged_{images}"] = Pass(f"critic_{side}", f"seen_{images}", "critic")
        judged = f"judged_{real}", f"judged_{fake}"
        terms = {
            f"adversarial_{side}": Term(adversarial, losses.wasserstein_generator, judged[1:]),
            f"colour_{side}": Term(colour, losses.colour_energy, (real, fake)),
            f"judgement_{side}": Term(1.0, losses.hinge_critic, judged, "critic"),
        }
        return Objective(passes, terms)

    return _tied(match, losses.absolute_risk, circularity, identity, curriculum, one_to_many)


def wgan(
    *,
    clip: float = 0.01,
    adversarial: float = 1.0,
    feature_matching: float = 0.0,
    published_features: bool = False,
    intensity: float = 0.0,
    circularity: float = 0.0,
    identity: float = 0.0,
    curriculum: int = 0,
    one_to_many: bool = False,
) -> Objective:
    """A Wasserstein GAN whose critic's weights stay within [-clip, clip].

    h minimises -E D(h(a)), and D minimises E D(h(a)) - E D(b). Circularity is squared.

    >>> recipes.wgan(clip=0.05).clip
    0.05
    """
    match = _gan(_WASSERSTEIN, adversarial, feature_matching, published_features, intensity)
    tied = _tied(match, losses.squared_risk, circularity, identity, curriculum, one_to_many)
    return tied + Objective(clip=clip)


def wgan_gp(
    *,
    penalty: float = 10.0,
    adversarial: float = 1.0,
    feature_matching: float = 0.0,
    published_features: bool = False,
    intensity: float = 0.0,
    circularity: float = 0.0,
    identity: float = 0.0,
    curriculum: int = 0,
    one_to_many: bool = False,
) -> Objective:
    """`wgan` with penalty * E (|grad D(x)| - 1)^2 in D's loss, in place of clipping.

    x lies between a real and a mapped item. D must judge each item alone, with no batch statistics.

    >>> recipes.wgan_gp().terms["penalty_b"].player
    'critic'
    """
    gan = _gan(_WASSERSTEIN, adversarial, feature_matching, published_features, intensity)

    def match(side: str) -> Objective:
        loss = functools.partial(_gradient_penalty, side=side)
        term = Term(penalty, loss, (f"critic_{side}", "key", side, f"fake_{side}"), "critic")
        return gan(side) + Objective(terms={f"penalty_{side}": term})

    return _tied(match, losses.squared_risk, circularity, identity, curriculum, one_to_many)


def transport(
    *, blur: float = 0.02, circularity: float = 0.0, curriculum: int = 0, one_to_many: bool = False
) -> Objective:
    """`losses.sinkhorn_divergence(b, h(a), blur=blur)`, with no critic. Circularity is squared.

    It keeps a good start, as a GAN does not.

    >>> recipes.transport().players
    {'a_to_b': 'mapping'}
    """
    loss = functools.partial(losses.sinkhorn_divergence, blur=blur)
    match = functools.partial(_distance, lambda side: Term(1.0, loss, (side, f"fake_{side}")))
    return _tied(match, losses.squared_risk, circularity, 0, curriculum, one_to_many)


def set_transport(
    *, blur: float = 0.02, circularity: float = 0.0, curriculum: int = 0, one_to_many: bool = False
) -> Objective:
    """`transport` between N x n x D sets, by `losses.sliced_sinkhorn`, whatever their rows' order.

    Sets of unequal size are padded, and have N x n masks in the batch as "a_mask" and "b_mask".

    >>> list(recipes.set_transport(circularity=0.1).terms)
    ['transport_b', 'transport_a', 'circularity_a', 'circularity_b']
    """
    loss = functools.partial(losses.sliced_sinkhorn, blur=blur)
    match = functools.partial(_distance, lambda side: Term(1.0, loss, ("key", *_compared(side))))
    return _tied(match, losses.squared_risk, circularity, 0, curriculum, one_to_many)


def distillation(*, lam: float = 1.0, cached: bool = False, thumbnail: int = 0) -> Objective:
    """lam * E |h(a) - g(a)|, which holds h near a frozen network "g": Algorithm 1's third line.

    If `cached`, there is no such network, and batches hold g(a) as "teacher". With a `thumbnail`,
    images are compared at that many pixels a side.

    >>> (recipes.transport() + recipes.distillation(lam=0.4)).players
    {'a_to_b': 'mapping', 'g': None}
    """
    passes = _mapped("b") | ({} if cached else {"teacher": Pass("g", "a", player=None)})
    term = Term(lam, losses.absolute_risk, ("fake_b", "teacher", "a_mask"))
    if thumbnail:
        risk = functools.partial(losses.thumbnail_risk, size=thumbnail)
        term = Term(lam, risk, ("fake_b", "teacher"))
    return Objective(passes, {"distillation": term})


def supervised(*, weight: float = 1.0, risk: _Loss = losses.absolute_risk) -> Objective:
    """weight * risk(h(x), y, mask) on known pairs, which batches hold as "anchor_a" and "anchor_b".

    Add it to another recipe to train on a few known pairs beside unpaired items.

    >>> list((recipes.transport() + recipes.supervised(weight=0.5)).terms)
    ['transport_b', 'risk']
    """
    term = Term(weight, risk, ("fake_anchor_b", "anchor_b", "anchor_a_mask"))
    return Objective({"fake_anchor_b": Pass("a_to_b", "anchor_a")}, {"risk": term})


def _mapped(side: str) -> dict[str, Pass]:
    return {f"fake_{side}": _towards(side, _OTHER[side])}


def _towards(side: str, reads: str) -> Pass:
    return Pass(f"{_OTHER[side]}_to_{side}", reads)


def _compared(side: str) -> tuple[str, ...]:
    return side, f"fake_{side}", f"{side}_mask", f"fake_{side}_mask"


def _distance(term: Callable[[str], Term], side: str) -> Objective:
    return Objective(_mapped(side), {f"transport_{side}": term(side)})


def _gan(
    pair: tuple[_Loss, _Loss],
    adversarial: float,
    features: float,
    published: bool,
    intensity: float,
) -> _Match:
    """`pair` holds the critic's loss and the generator's."""
    matching = functools.partial(losses.feature_matching, published=published)

    def match(side: str) -> Objective:
        real, fake = f"judged_{side}", f"judged_fake_{side}"
        judging = {
            real: Pass(f"critic_{side}", side, "critic"),
            fake: Pass(f"critic_{side}", f"fake_{side}", "critic"),
        }
        terms = {
            f"adversarial_{side}": Term(adversarial, pair[1], (fake,)),
            f"features_{side}": Term(features, matching, (f"{real}_features", f"{fake}_features")),
            f"intensity_{side}": Term(intensity, losses.intensity, _compared(side)),
            f"judgement_{side}": Term(1.0, pair[0], (real, fake), "critic"),
        }
        return Objective(_mapped(side) | judging, terms)

    return match


def _gradient_penalty(
    critic: Callable[[jax.Array], jax.Array], key: jax.Array, *items: jax.Array, side: str
) -> jax.Array:
    def logits(x: jax.Array) -> jax.Array:
        return jax.tree.leaves(critic(x))[0]  # without any features

    return losses.gradient_penalty(logits, jax.random.fold_in(key, ord(side)), *items)


def _tied(
    match: _Match, risk: _Loss, circularity: float, identity: float, curriculum: int, one_way: bool
) -> Objective:
    """Both directions, held together by circularity; or without it, A to B alone."""
    matches, ties = match("b") + (match("a") if circularity else Objective()), Objective()
    sources = "ab" if circularity and not one_way else "a"
    for side in sources if circularity else ():
        name = f"returned_{side}"
        term = Term(circularity, risk, (side, name, f"{side}_mask"))
        returning = _towards(side, f"fake_{_OTHER[side]}")
        ties += Objective({name: returning}, {f"circularity_{side}": term})
    for side in (_OTHER[source] for source in sources if identity):
        term = Term(identity, losses.absolute_risk, (side, f"kept_{side}", f"{side}_mask"))
        ties += Objective({f"kept_{side}": _towards(side, side)}, {f"identity_{side}": term})
    if not (curriculum and ties.terms):
        return matches + ties
    matches = _switched(matches, curriculum, 1 - _EARLY_SHARE, 1 - _LATE_SHARE)
    return matches + _switched(ties, curriculum, _EARLY_SHARE, _LATE_SHARE)


def _switched(objective: Objective, updates: int, before: float, after: float) -> Objective:
    """Scales the mappings' terms by `before` for a number of updates, and then by `after`."""
    terms = dict(objective.terms)
    for name, term in terms.items():
        if term.player == "mapping" and term.weight and not callable(term.weight):
            start, change = float(term.weight) * before, {updates: after / before}
            terms[name] = term._replace(weight=optax.piecewise_constant_schedule(start, change))
    return dataclasses.replace(objective, terms=terms)
