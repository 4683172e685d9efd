"""What OpenVINO does on the CPU that will run the model."""

from typing import Any

from lpcore import Call, DeviceFacts
from lpcore_openvino import NAME, driver


def probe(call: Call) -> dict[str, Any]:
    return dict(call(driver.facts))


def default_precision(device: DeviceFacts | None) -> str:
    facts = device.runtimes.get(NAME) if device else None
    return str(facts["precision"]) if facts else driver.default_precision()


def saturates(device: DeviceFacts | None) -> bool:
    """Whether integer products overflow here, where models are scored, or on the device."""
    return driver.saturates() or bool(device and device.runtimes.get(NAME, {}).get("saturates", True))
