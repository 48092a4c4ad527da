"""The baseline of each model in one pipeline."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from edgeguard.config.playbook import BaselineConfig
from edgeguard.core.playbook.baselines.normal import Normal, SavedNormal
from edgeguard.core.playbook.baselines.sketch import Saved

_SHORTEST_USUAL_S = 3.0
_MOST_MODELS = 500


class _SavedBaseline(Saved):
    fingerprint: str
    latency_ms: SavedNormal
    frame_gap_ms: SavedNormal
    usual: dict[str, tuple[float, float]]
    versions: dict[str, str]
    power_mode: str | None


class Baseline:
    def __init__(self, config: BaselineConfig, fingerprint: str) -> None:
        self._config = config
        self.fingerprint = fingerprint
        self.power_mode: str | None = None
        self.latency_ms = Normal(config)
        self.frame_gap_ms = Normal(config)  # for traces, which do not say what the cameras gave
        self._usual: dict[str, tuple[float, float]] = {}  # each signal's mean, and the seconds behind it
        self._versions: dict[str, str] = {}
        self._healthy_on_new_versions_s = 0.0

    def usual(self, signal: str) -> float | None:
        mean, learned_s = self._usual.get(signal, (0.0, 0.0))
        return mean if learned_s >= _SHORTEST_USUAL_S else None

    def settled(self, signal: str) -> float | None:
        """The same, but only with enough history to raise an anomaly on."""
        mean, learned_s = self._usual.get(signal, (0.0, 0.0))
        return mean if learned_s >= min(self._config.min_history_s, self._config.window_s) else None

    def learn_signals(self, signals: Mapping[str, float], versions: Mapping[str, str], step_s: float) -> None:
        if step_s <= 0:
            return
        for signal, value in signals.items():
            mean, learned_s = self._usual.get(signal, (0.0, 0.0))
            learned_s = max(min(learned_s + step_s, self._config.window_s), step_s)
            self._usual[signal] = (mean + (value - mean) * step_s / learned_s, learned_s)
        if versions != self._versions:
            self._healthy_on_new_versions_s += step_s
            self._versions = {**versions, **self._versions}
            if self._healthy_on_new_versions_s >= self._config.window_s:
                self._versions, self._healthy_on_new_versions_s = dict(versions), 0.0

    def changed(self, versions: Mapping[str, str]) -> dict[str, dict[str, str]]:
        return {
            name: {"from": old, "to": versions[name]}
            for name, old in self._versions.items()
            if versions.get(name, old) != old
        }

    def saved(self) -> _SavedBaseline:
        return _SavedBaseline(
            fingerprint=self.fingerprint,
            latency_ms=self.latency_ms.saved(),
            frame_gap_ms=self.frame_gap_ms.saved(),
            usual=self._usual,
            versions=self._versions,
            power_mode=self.power_mode,
        )

    def restore(self, saved: _SavedBaseline) -> None:
        self.latency_ms.restore(saved.latency_ms)
        self.frame_gap_ms.restore(saved.frame_gap_ms)
        self._usual, self._versions = dict(saved.usual), dict(saved.versions)
        self.power_mode = saved.power_mode


class Baselines:
    def __init__(
        self,
        config: BaselineConfig,
        names: Sequence[str],
        fingerprints: Sequence[str],
        saved: Mapping[str, Any] | None,
        product: str | None,
    ) -> None:
        self._config = config
        # Two products may use one model name with different cameras, and so at different speeds.
        self._keys = [name if product is None else f"{product}/{name}" for name in names]
        self._rungs = [Baseline(config, each) for each in fingerprints or [""] * len(names)]
        entries = entries_of(saved)
        for key, name, baseline in zip(self._keys, names, self._rungs, strict=True):
            # A model keeps what it learned before the config had products.
            if (entry := entries.get(key, entries.get(name))) is not None:
                earlier = _SavedBaseline.model_validate(entry)  # Pydantic's errors are ValueErrors.
                if earlier.fingerprint == baseline.fingerprint:
                    baseline.restore(earlier)

    def __getitem__(self, rung: int) -> Baseline:
        return self._rungs[rung]

    def follow_power_mode(self, power_mode: str | None) -> bool:
        """True if it changed, in which case all baselines have started afresh."""
        if not power_mode:
            return False
        has_changed = any(each.power_mode not in (None, power_mode) for each in self._rungs)
        if has_changed:
            self.forget()
        for each in self._rungs:
            each.power_mode = power_mode
        return has_changed

    def forget(self) -> None:
        self._rungs = [Baseline(self._config, each.fingerprint) for each in self._rungs]

    def saved(self) -> dict[str, Any]:
        entries = (each.saved().model_dump(mode="json") for each in self._rungs)
        return document_of(dict(zip(self._keys, entries, strict=True)))


class _Document(Saved):
    version: Literal[1, 2]
    power_mode: str | None = None
    rungs: dict[str, dict[str, Any]]


def entries_of(document: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Each model's entry, unchecked, by its key. Raises ValueError for a document that cannot be used."""
    if document is None:
        return {}
    stored = _Document.model_validate(document)
    return {key: {"power_mode": stored.power_mode, **entry} for key, entry in stored.rungs.items()}


def document_of(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {"version": 2, "rungs": dict(entries)}


def merged(stored: Mapping[str, Any] | None, *newer: Mapping[str, Any]) -> dict[str, Any]:
    """`stored`, with each playbook's own entries replaced. Those saved longest ago go when it is full."""
    entries: dict[str, dict[str, Any]] = {}
    with suppress(ValueError):  # Loading has already reported a damaged document, and set it aside.
        entries = entries_of(stored)
    for own in map(entries_of, newer):
        entries = {key: entry for key, entry in entries.items() if key not in own} | own
    return document_of(dict(list(entries.items())[-_MOST_MODELS:]))
