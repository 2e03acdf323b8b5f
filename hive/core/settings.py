"""The options of a `Hive`, which are also the keys of hive.toml."""

from dataclasses import dataclass

from hive.core import validate


@dataclass(frozen=True, kw_only=True)
class Settings:
    temperature: float = 0.0
    seed: int | None = None
    max_tokens: int = 512
    repairs: int = 1
    thinking: bool = False
    chat_template: str | None = None
    context: int = 8192
    slots: int = 16
    threads: int | None = None
    gpu_layers: int = -1
    repack: bool | None = None

    def __post_init__(self) -> None:
        validate.decoding(self.max_tokens, self.temperature, self.seed)
        validate.whole("repairs", self.repairs, 0, 100)
        validate.whole("context", self.context, 16)
        validate.whole("slots", self.slots, 1, 256)
        validate.whole("gpu_layers", self.gpu_layers, -1)
        validate.require(isinstance(self.thinking, bool), "thinking", "true or false", self.thinking)
        validate.require(isinstance(self.repack, bool | None), "repack", "true or false", self.repack)
        if self.threads is not None:
            validate.whole("threads", self.threads, 1, 512)
        if self.chat_template is not None:
            validate.text("chat_template", self.chat_template)
