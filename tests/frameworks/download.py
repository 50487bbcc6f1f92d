"""Fetches the model while there is still a network."""

from huggingface_hub import hf_hub_download

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"

if __name__ == "__main__":
    for name in "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json":
        hf_hub_download(MODEL, name)
