"""What the agent says of itself in status.json, which anyone may read."""

from __future__ import annotations

from typing import Any, NamedTuple

from decaf_model.spec.agent_settings import AgentSettings

FORMAT_VERSION = 1


class PublicSettings(NamedTuple):
    """The settings that `nvml-mock-ctl doctor` needs to know."""

    expose: list[str]
    disable: list[str]
    container_runtime_config: str
    container_runtime_systemd_unit: str
    host_fs: str
    kernel_log: str

    @classmethod
    def of(cls, settings: AgentSettings) -> PublicSettings:
        return cls(
            expose=sorted(settings.expose),
            disable=sorted(settings.disable),
            container_runtime_config=settings.container_runtime_config,
            container_runtime_systemd_unit=settings.container_runtime_systemd_unit,
            host_fs=settings.host_fs,
            kernel_log=settings.kernel_log,
        )

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> PublicSettings:
        return cls(
            expose=record.get("expose", []),
            disable=record.get("disable", []),
            container_runtime_config=record.get("container_runtime_config", ""),
            container_runtime_systemd_unit=record.get("container_runtime_systemd_unit", ""),
            host_fs=record.get("host_fs", ""),
            kernel_log=record.get("kernel_log", ""),
        )


class StatusSnapshot(NamedTuple):
    """
    pending: for each component that is not ready though nothing is wrong, why.
    ended:   the faults and overrides that the present profile has ended.
    refused: the edits that have left the last good state.
    inputs:  the hash of each file that the profile was read from.
    """

    pid: int
    boot_id: str
    driver_loaded: bool
    ready: bool
    errors: dict[str, str]
    pending: dict[str, str]
    warnings: list[str]
    ended: list[str]
    refused: dict[str, str]
    inputs: dict[str, str]
    simulators: list[str]
    settings: PublicSettings
    rollout: str | None

    def to_json(self) -> dict[str, object]:
        return {"version": FORMAT_VERSION, **self._asdict(), "settings": self.settings._asdict()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> StatusSnapshot:
        """Read the status of this release or of another, which may lack some keys."""
        return cls(
            pid=record.get("pid", 0),
            boot_id=record["boot_id"],
            driver_loaded=bool(record.get("driver_loaded")),
            ready=bool(record.get("ready")),
            errors=record.get("errors", {}),
            pending=record.get("pending", {}),
            warnings=record.get("warnings", []),
            ended=record.get("ended", []),
            refused=record.get("refused", {}),
            inputs=record.get("inputs", {}),
            simulators=record.get("simulators", []),
            settings=PublicSettings.from_json(record.get("settings", {})),
            rollout=record.get("rollout"),
        )
