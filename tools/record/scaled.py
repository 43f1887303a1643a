"""Workloads for largest.sh. Each takes its size from the environment variable SCALE."""

import os
from collections.abc import Callable

import torch
import torchvision
from transformers import BertConfig, BertForMaskedLM, LlamaConfig, LlamaForCausalLM

SCALE = int(os.environ["SCALE"])


def train(model: torch.nn.Module, loss_of: Callable[[], torch.Tensor]) -> object:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    model.train()
    for _ in range(3):
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model, optimizer


def classify(build: Callable[[], torch.nn.Module]) -> object:
    model = build().cuda()

    def loss_of() -> torch.Tensor:
        images = torch.randn(SCALE, 3, 224, 224, device="cuda")
        return torch.nn.functional.cross_entropy(model(images), torch.randint(0, 1000, (SCALE,), device="cuda"))

    return train(model, loss_of)


def predict_tokens(build: Callable[[], torch.nn.Module], batch: int, length: int) -> object:
    with torch.device("cuda"):
        model = build()

    def loss_of() -> torch.Tensor:
        tokens = torch.randint(0, 30000, (batch, length), device="cuda")
        return model(input_ids=tokens, labels=tokens).loss

    return train(model, loss_of)


def vit() -> object:
    """ViT-B/16. SCALE is the batch size."""
    return classify(torchvision.models.vit_b_16)


def densenet() -> object:
    """DenseNet-121, whose convolutions take workspaces. SCALE is the batch size."""
    return classify(torchvision.models.densenet121)


def bert() -> object:
    """BERT base on sequences of 512 tokens. SCALE is the batch size."""
    return predict_tokens(lambda: BertForMaskedLM(BertConfig()), SCALE, 512)


def attention() -> object:
    """A small Llama whose attention stores its scores. SCALE is the sequence length."""
    config = LlamaConfig(
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=4,
        num_attention_heads=16,
        max_position_embeddings=32768,
        use_cache=False,
    )
    config._attn_implementation = "eager"
    return predict_tokens(lambda: LlamaForCausalLM(config), 2, SCALE)
