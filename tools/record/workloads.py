"""Workloads for record_torch.py: real architectures, random weights and inputs."""

import math
import random
from collections.abc import Callable

import torch
import torchvision
from peft import LoraConfig, get_peft_model
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    MixtralConfig,
    MixtralForCausalLM,
)

F = torch.nn.functional
Loss = Callable[[int], torch.Tensor]
Trained = tuple[torch.nn.Module, torch.optim.Optimizer]


def tokens(batch: int, length: int, vocab: int = 32000) -> torch.Tensor:
    return torch.randint(0, vocab, (batch, length), device="cuda")


def train(model: torch.nn.Module, steps: int, loss_of: Loss) -> Trained:
    opt = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-5)
    model.train()
    for step in range(steps):
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(step)
        loss.backward()
        opt.step()
        opt.zero_grad()
    return model, opt


def lm_loss(model: torch.nn.Module, batch: int, shortest: int, longest: int) -> Loss:
    def loss_of(_: int) -> torch.Tensor:
        x = tokens(batch, random.randint(shortest, longest))
        return model(input_ids=x, labels=x, use_cache=False).loss

    return loss_of


def gpt2(layers: int = 12) -> GPT2LMHeadModel:
    with torch.device("cuda"):
        return GPT2LMHeadModel(GPT2Config(n_layer=layers))


def llama(layers: int) -> LlamaForCausalLM:
    config = LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=layers, num_attention_heads=16, max_position_embeddings=8192
    )
    with torch.device("cuda"):
        return LlamaForCausalLM(config).bfloat16()


def gpt2_train() -> Trained:
    """GPT-2 small, AdamW, batches padded to their own longest sequence."""
    model = gpt2()
    return train(model, 10, lm_loss(model, 8, 128, 1024))


def gpt2_short() -> Trained:
    """Three steps of a 4-layer GPT-2: small enough to record with stacks or the profiler."""
    model = gpt2(4)
    return train(model, 3, lm_loss(model, 8, 128, 1024))


def gpt2_late(start_recording: Callable[[], None]) -> tuple[Trained, Trained]:
    """Recording starts after warm-up, with weights, optimizer state and cache in place."""
    model = gpt2(4)
    first = train(model, 3, lm_loss(model, 8, 128, 700))
    start_recording()
    return first, train(model, 4, lm_loss(model, 8, 128, 1024))


def gpt2_card_full() -> Trained:
    """Batches grow until the card itself runs out."""
    model = gpt2(4)

    def loss_of(step: int) -> torch.Tensor:
        x = tokens(40 + 14 * step, random.randint(900, 1024))
        return model(input_ids=x, labels=x, use_cache=False).loss

    return train(model, 20, loss_of)


def llama_lora() -> Trained:
    """LoRA fine-tuning with activation checkpointing and varying sequence lengths."""
    model = llama(8)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    model = get_peft_model(model, LoraConfig(r=16, target_modules=["q_proj", "v_proj"]))
    return train(model, 8, lm_loss(model, 4, 256, 3072))


def llama_decode() -> torch.nn.Module:
    """Generation with a KV cache that grows by concatenation."""
    model = llama(6).eval()
    for _ in range(4):
        prompt = tokens(random.randint(8, 32), random.randint(256, 2048))
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, min_new_tokens=12, max_new_tokens=12, pad_token_id=0
        )
    return model


def moe_train() -> Trained:
    """Mixture of experts: tensor sizes depend on the routing."""
    config = MixtralConfig(
        hidden_size=768,
        intermediate_size=2048,
        num_hidden_layers=4,
        num_attention_heads=12,
        num_key_value_heads=4,
        num_local_experts=8,
    )
    config._experts_implementation = "eager"
    with torch.device("cuda"):
        model = MixtralForCausalLM(config)
    return train(model, 6, lm_loss(model, 8, 512, 1536))


def resnet50_train() -> Trained:
    """Multi-scale image training."""
    model = torchvision.models.resnet50().cuda()

    def loss_of(_: int) -> torch.Tensor:
        side = random.choice([160, 192, 224, 288])
        x = torch.randn(96, 3, side, side, device="cuda")
        return F.cross_entropy(model(x), torch.randint(0, 1000, (96,), device="cuda"))

    return train(model, 10, loss_of)


def streams_prefetch() -> Trained:
    """Batches are staged on a side stream (record_stream); empty_cache between epochs."""
    model = torchvision.models.resnet18().cuda()
    side = torch.cuda.Stream()

    def loss_of(step: int) -> torch.Tensor:
        if step % 5 == 4:
            torch.cuda.empty_cache()
        batch = random.choice([64, 96, 128, 192])
        with torch.cuda.stream(side):
            x = torch.randn(batch, 3, 224, 224, device="cuda").mul(0.5)
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        return F.cross_entropy(model(x), torch.randint(0, 1000, (batch,), device="cuda"))

    return train(model, 15, loss_of)


def cuda_graphs() -> tuple[torch.nn.Module, list[tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor]]]:
    """Three graphs captured into private pools (two share one), with eager work around them."""
    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 6).eval()
    graphs, pool = [], torch.cuda.graph_pool_handle()
    with torch.no_grad():
        for batch, shared in [(32, pool), (16, pool), (8, None)]:
            x = torch.randn(batch, 512, 1024, device="cuda")
            model(x)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=shared):
                y = model(x)
            graph.replay()
            graphs.append((graph, x, y))
            model(torch.randn(random.randint(4, 40), 300, 1024, device="cuda"))
    return model, graphs


def churn(steps: int = 12000) -> list[torch.Tensor]:
    """No kernels: log-uniform sizes from 1 B to 1 GiB with random lifetimes."""
    live: list[torch.Tensor] = []
    for _ in range(steps):
        if live and random.random() < len(live) / 300:
            live.pop(random.randrange(len(live)))
        else:
            size = int(math.exp(random.uniform(0, math.log(2**30))))
            live.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    return live
