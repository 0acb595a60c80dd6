"""Downloads a small model and writes it in llama.cpp's format: `convert.py MODEL OUT.gguf`."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy bfloat16, which the weights are in.
import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL, OUT = sys.argv[1:]


def fetch_json(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


def describe(writer, config):
    for setter, key in {
        writer.add_block_count: "num_hidden_layers",
        writer.add_context_length: "max_position_embeddings",
        writer.add_embedding_length: "hidden_size",
        writer.add_feed_forward_length: "intermediate_size",
        writer.add_head_count: "num_attention_heads",
        writer.add_head_count_kv: "num_key_value_heads",
        writer.add_layer_norm_rms_eps: "rms_norm_eps",
        writer.add_rope_freq_base: "rope_theta",
        writer.add_bos_token_id: "bos_token_id",
        writer.add_eos_token_id: "eos_token_id",
    }.items():
        setter(config[key])


def add_vocabulary(writer, tokenizer):
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])


def add_weights(writer, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    # Rotary embeddings pair row i with row i + head/2; llama.cpp wants each pair side by side.
    paired = numpy.arange(head).reshape(2, -1).T.ravel()
    for name, weights in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights.reshape(-1, head, weights.shape[1])[:, paired].reshape(weights.shape)
        weights, kind = weights.astype(numpy.float32), None
        if weights.ndim > 1:
            kind = gguf.GGMLQuantizationType.Q8_0
            weights = gguf.quantize(weights, kind)
        writer.add_tensor(names.get_name(name, [".weight"]), weights, raw_dtype=kind)


if __name__ == "__main__":
    config = fetch_json("config.json")
    writer = gguf.GGUFWriter(OUT, "llama")
    describe(writer, config)
    add_vocabulary(writer, fetch_json("tokenizer.json"))
    add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
