"""`local-vlm/HUB_ID`: an Inspect provider for vision-language models that run in this process.

Inspect's own `hf` provider refuses images. `HUB_ID` may also be a folder that holds a model.
"""

import base64
import io
import threading
from typing import Any

import anyio.to_thread
from inspect_ai.model import (
    ChatMessage,
    ContentImage,
    ContentText,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    StopReason,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo
from PIL import Image

from overread.errors import InputError, missing_extra

_DEFAULT_OUTPUT_TOKENS = 512


class LocalVLM(ModelAPI):
    """Decodes greedily unless a temperature is set. Further arguments go to the model's processor."""

    def __init__(
        self,
        model_name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        config: GenerateConfig | None = None,
        *,
        device: str | None = None,
        dtype: str | None = None,
        revision: str = "main",
        **processor_arguments: Any,
    ) -> None:
        super().__init__(model_name, base_url, api_key, [], config or GenerateConfig())
        try:
            import torch
            import transformers
        except ImportError as error:
            raise missing_extra("local-vlm models", "local") from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            self._processor = transformers.AutoProcessor.from_pretrained(
                model_name, revision=revision, **processor_arguments
            )
            self._model = transformers.AutoModelForImageTextToText.from_pretrained(
                model_name, revision=revision, dtype=dtype or ("float32" if device == "cpu" else "auto")
            ).to(device)
        except (OSError, ValueError) as error:
            cause = f'"{model_name}" cannot be loaded as a vision-language model: {str(error).splitlines()[0]}'
            raise InputError(cause, fix="Give a Hugging Face id, or a folder that holds the model.") from error
        images = getattr(self._processor, "image_processor", None)
        # Splitting makes 17 tiles of each image, which takes a CPU over a minute per question.
        if images and hasattr(images, "do_image_splitting") and "do_image_splitting" not in processor_arguments:
            images.do_image_splitting = False
        self._busy = threading.Lock()

    def max_connections(self) -> int:
        return 1

    def connection_key(self) -> str:
        return str(id(self))

    def max_tokens(self) -> int:
        return _DEFAULT_OUTPUT_TOKENS

    def collapse_user_messages(self) -> bool:
        return True

    async def generate(
        self, input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> ModelOutput:
        if tools:
            raise InputError("local-vlm models have no native tool calls", fix="They use --protocol react.")
        return await anyio.to_thread.run_sync(self._generate, input, config)

    def _generate(self, messages: list[ChatMessage], config: GenerateConfig) -> ModelOutput:
        import torch

        conversation = [{"role": message.role, "content": _parts(message)} for message in messages]
        most = config.max_tokens or _DEFAULT_OUTPUT_TOKENS
        sampling = {"temperature": config.temperature} if config.temperature else {}
        with self._busy, torch.inference_mode():
            inputs = self._processor.apply_chat_template(
                conversation, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
            ).to(self._model.device, dtype=self._model.dtype)
            read = inputs["input_ids"].shape[1]
            room = getattr(self._model.config.get_text_config(), "max_position_embeddings", read + most) - read
            if room < 1:
                return ModelOutput.from_content(self.model_name, "The prompt is too long.", "model_length")
            most, full = min(most, room), room < most
            tokens = self._model.generate(**inputs, max_new_tokens=most, do_sample=bool(sampling), **sampling)
            written = tokens[0, read:].tolist()
            text = self._processor.decode(written, skip_special_tokens=True).strip()
        ends = self._model.generation_config.eos_token_id
        cut = len(written) == most and written[-1] not in (ends if isinstance(ends, list) else [ends])
        limit: StopReason = "model_length" if full else "max_tokens"
        output = ModelOutput.from_content(self.model_name, text, stop_reason=limit if cut else "stop")
        output.usage = ModelUsage(input_tokens=read, output_tokens=len(written), total_tokens=read + len(written))
        return output


def _parts(message: ChatMessage) -> list[dict[str, object]]:
    parts: list[dict[str, object]] = []
    for part in [ContentText(text=message.content)] if isinstance(message.content, str) else message.content:
        if isinstance(part, ContentImage):
            pixels = Image.open(io.BytesIO(base64.b64decode(part.image.partition(",")[2])))
            parts.append({"type": "image", "image": pixels.convert("RGB")})
        elif isinstance(part, ContentText):
            parts.append({"type": "text", "text": part.text})
    return parts


@modelapi(name="local-vlm")
def local_vlm() -> type[ModelAPI]:
    return LocalVLM
