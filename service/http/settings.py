"""The server's settings. Each has an environment variable: `port` is `KNI_PORT`."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ...store.defaults import DEFAULT_NAMESPACE, DEFAULT_URL


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KNI_", env_ignore_empty=True, frozen=True)

    store: SecretStr = SecretStr(DEFAULT_URL)
    namespace: str = DEFAULT_NAMESPACE
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8000
    workers: Annotated[int, Field(ge=1)] = 1
    threads: Annotated[int, Field(ge=1)] | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seen_days: Annotated[float, Field(ge=0)] | None = None
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    trust_gateway: bool = False
    max_queue: Annotated[int, Field(ge=1)] = 1024
    access_log: bool = False

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def has_key(self) -> bool:
        return bool(self.api_key or self.read_key)

    @field_validator("api_key", "read_key", mode="before")
    @classmethod
    def _without_line_break(cls, key: object) -> object:
        """A secret made from a file ends in a line break, which no header can carry."""
        return key.strip() or None if isinstance(key, str) else key

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.api_key and self.api_key == self.read_key:
            raise ValueError("KNI_READ_KEY equals KNI_API_KEY, so it could change anything")
        if not (is_loopback(self.host) or self.has_key or self.trust_gateway):
            raise ValueError(
                f"anyone who reaches {self.host!r} could read and change your users' data; "
                "set KNI_API_KEY, or give --trust-gateway if a gateway does the checking"
            )
        return self

    def as_environment(self) -> dict[str, str]:
        """Return the environment variables that pass these settings on to worker processes."""
        plain = {n: v.get_secret_value() if isinstance(v, SecretStr) else v for n, v in self}
        return {f"KNI_{name.upper()}": str(v) for name, v in plain.items() if v is not None}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
