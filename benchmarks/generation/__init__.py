"""Language and speech models, tuned for generation, beside onnxruntime-genai, llama.cpp and CTranslate2."""
