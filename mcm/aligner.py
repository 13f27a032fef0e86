"""`mcm.fit` as a scikit-learn transformer. Only this module imports scikit-learn."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from mcm import learning
from mcm.api import Data, PathLike
from mcm.config import keys
from mcm.errors import InputError, RejectedError
from mcm.io import frames
from mcm.runtime import rows

_GROUPS = {key.partition(".")[0] for key in keys.table() if "." in key}


class Aligner(TransformerMixin, BaseEstimator):
    """Maps rows like those that it is fitted to into the columns and units of a target table.

    In a pipeline, earlier steps change only `X`, so give `target`, `anchors` and `pairs` as those
    steps would leave them. Frames have their columns paired by name. A verdict other than `trust`
    gives a warning. A `workdir` belongs to one `X`, so leave it out in cross-validation.

    It passes scikit-learn's estimator checks, but for the array API's, which is skipped. These fit
    to fewer than the 40 rows that mcm needs, and pass once their rows are made up to 80:
    `check_dict_unchanged`, `check_dont_overwrite_parameters`, `check_estimators_overwrite_params`,
    `check_estimators_fit_returns_self`, `check_estimators_dtypes`, `check_estimators_nan_inf`,
    `check_f_contiguous_array_estimator`, `check_readonly_memmap_input`, `check_estimators_pickle`,
    `check_fit_score_takes_y`, `check_pipeline_consistency`, `check_fit2d_1feature`,
    `check_fit2d_predict1d`, `check_n_features_in_after_fitting`,
    `check_methods_sample_order_invariance`, `check_methods_subset_invariance`,
    `check_transformer_general`, `check_transformer_data_not_an_array` and
    `check_transformer_preserve_dtypes`.

    Args:
        target: The table B, as `mcm.fit` takes it. Its rows are not paired with those of `X`.
        target_labels: A label for each row of the target. Only with these is `y` used, as the
            labels of `X`, and like is then matched with like.
        anchors: A few known pairs, as (rows like those of `X`, their matches in the target).
        pairs: True pairs in the same form, which are only scored.
        allow_rejected: Keep a mapping whose verdict is `reject`, and raise no `RejectedError`.
        workdir: Where to keep the run and its report. By default, nothing is left on disk.
        verbose: Show the progress of the search.
        **settings: Config keys, as in `seed=1` or `train={"steps": 500}`. `set_params` and a grid
            can also name a key within a group, as in `train__steps`.

    Attributes:
        mapping_: The `mcm.Mapping`, which has `next_step` and `uncertainty`.
        reverse_mapping_: The mapping from the target's columns back, or None.
        verdict_, reasons_: "trust", "check" or "reject", and why.
        rung_: The class of maps that the search chose, in words.
    """

    def __init__(
        self,
        target: Data = None,
        *,
        target_labels: Any = None,
        anchors: tuple[Data, Data] | None = None,
        pairs: tuple[Data, Data] | None = None,
        allow_rejected: bool = False,
        workdir: PathLike | None = None,
        verbose: bool = False,
        **settings: Any,
    ) -> None:
        self.target = target
        self.target_labels = target_labels
        self.anchors = anchors
        self.pairs = pairs
        self.allow_rejected = allow_rejected
        self.workdir = workdir
        self.verbose = verbose
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, each key of a group is also listed, as in `train__steps`."""
        params = super().get_params(deep=False) | self._settings
        if deep:
            dotted = keys.flatten(self._settings)
            params |= {key.replace(".", "__"): value for key, value in dotted.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Takes any config key, whether or not the constructor was given it."""
        own = super().get_params(deep=False)
        # In this order, a whole group is set before any of its keys.
        for name, value in sorted(params.items()):
            if name in own:
                setattr(self, name, value)
            else:
                self._settings = _with_setting(self._settings, name, value)
        return self

    def fit(self, X: Data, y: Any = None) -> Self:
        """Learns the mapping from `X` to the target. Without `target_labels`, `y` is ignored."""
        if self.target is None:
            raise InputError("Aligner has no target. Give the table to map onto as target=.")
        known = {"pairs": self.pairs, "anchors": self.anchors}
        if self.target_labels is not None:
            if y is None:
                raise InputError("target_labels needs the labels of X too. Call fit(X, y).")
            known["labels"] = y, self.target_labels
        self.__dict__.pop("mapping_", None)  # A failed fit must not leave an earlier one in use.
        learnt = learning.learn(
            self._checked(X, reset=True),
            self.target,
            workdir=self.workdir,
            known=known,
            settings=self._settings,
            verbose=self.verbose,
        )
        judged = learnt.mapping.judged
        if judged.word == "reject" and not self.allow_rejected:
            raise RejectedError(
                f"{judged.text()}\nTo use the mapping all the same, set allow_rejected=True."
            )
        if judged.word != "trust":
            warnings.warn(judged.text(brief=True), stacklevel=2)
        self.mapping_, self.reverse_mapping_, self.rung_ = learnt
        self.verdict_, self.reasons_ = judged.word, judged.reasons
        return self

    def transform(self, X: Data) -> np.ndarray:
        """The rows in the target's columns and units."""
        check_is_fitted(self)
        return self.mapping_(rows.values_of(self.mapping_.source, self._checked(X, reset=False)))

    def inverse_transform(self, X: Data) -> np.ndarray:
        """Rows of the target's kind in the units of the fitted ones. This way has no verdict."""
        check_is_fitted(self)
        back = self.reverse_mapping_
        if back is None:
            raise InputError("This recipe trains one direction only. Fit with the sides swapped.")
        return back(rows.values_of(back.source, X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The target's column names, or "aligner0" and so on if it has none."""
        check_is_fitted(self)
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}, the "
                    "number of columns in fit."
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_. Leave it out.")
        target: Any = self.mapping_.target
        numbered = [f"aligner{at}" for at in range(target.shape[0])]
        return np.array(target.columns or numbered, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mapping_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Data, *, reset: bool) -> Data:
        """Checks it as scikit-learn does, and keeps the names by which columns are paired."""
        least = 2 if reset else 1
        values = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_min_samples=least)
        return frames.of_values(values, getattr(self, "feature_names_in_", ()))


def _with_setting(settings: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    """A changed copy, as a group's dict may be shared with the caller."""
    if name in settings or name in _GROUPS:
        return settings | {name: value}
    dotted = name.replace("__", ".")
    keys.check_key(dotted)
    group, _, key = dotted.rpartition(".")
    if not group or dotted in settings:
        return settings | {dotted: value}
    return settings | {group: {**settings.get(group, {}), key: value}}
