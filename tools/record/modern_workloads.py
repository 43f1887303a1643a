"""Workloads of the corpus that compile, shard or sample."""

import random
from collections.abc import Callable

import torch
import torch.nn.functional as F
from workloads import Trained, llama, lm_loss, tokens, train

WIDTH = 512


def encoder(layers: int) -> torch.nn.Sequential:
    with torch.device("cuda"):
        return torch.nn.Sequential(*[torch.nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True) for _ in range(layers)])


def compiled_train() -> Trained:
    """torch.compile with dynamic shapes."""
    model = encoder(3)
    fast = torch.compile(model, dynamic=True)
    return train(model, 10, lambda _: fast(torch.randn(48, random.randint(16, 96) * 8, WIDTH, device="cuda")).float().pow(2).mean())


def graph_trees_train() -> Trained:
    """torch.compile's CUDA graph trees: three shapes, forward and backward."""
    model = encoder(2)
    fast = torch.compile(model, mode="reduce-overhead", dynamic=False)

    def loss_of(_: int) -> torch.Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        return fast(torch.randn(32, random.choice([256, 384, 640]), WIDTH, device="cuda")).float().pow(2).mean()

    return train(model, 14, loss_of)


def graph_trees_branch() -> Callable[[torch.Tensor, bool], torch.Tensor]:
    """CUDA graph trees that branch on a graph break, so that pool checkpoints are restored."""
    first, left, right = encoder(1).eval(), encoder(1).eval(), torch.nn.Linear(WIDTH, 4096).cuda()

    @torch.compile(mode="reduce-overhead", dynamic=False)
    def step(x: torch.Tensor, turn: bool) -> torch.Tensor:
        y = first(x)
        torch._dynamo.graph_break()
        return left(y) if turn else right(y).relu()

    with torch.no_grad():
        for _ in range(24):
            torch.compiler.cudagraph_mark_step_begin()
            step(torch.randn(random.choice([32, 64]), 512, WIDTH, device="cuda"), random.random() < 0.5).sum().item()
    return step


def fsdp_train() -> Trained:
    """Rank 0 of eight under FSDP2, with its all-gather and reduce-scatter streams. The collectives are faked."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=8, store=FakeStore())
    model, mesh = llama(6), init_device_mesh("cuda", (8,))
    for layer in model.model.layers:
        fully_shard(layer, mesh=mesh)
    fully_shard(model, mesh=mesh)
    return train(model, 6, lm_loss(model, 2, 256, 2048))


def gnn_train() -> Trained:
    """Graph attention on sampled subgraphs of very different sizes."""
    from torch_geometric.nn import GAT

    model = GAT(128, 256, 3, 40, heads=4).cuda()

    def loss_of(_: int) -> torch.Tensor:
        nodes = random.randint(10_000, 70_000)
        edges = torch.randint(0, nodes, (2, nodes * random.randint(4, 12)), device="cuda")
        return F.cross_entropy(model(torch.randn(nodes, 128, device="cuda"), edges), torch.randint(0, 40, (nodes,), device="cuda"))

    return train(model, 24, loss_of)


def rollout_train() -> Trained:
    """Generation and training by turns, with a reference model moved on and off the card."""
    actor, reference = llama(3), llama(3).cpu()
    opt = torch.optim.AdamW(actor.parameters(), lr=1e-6)
    for _ in range(4):
        prompt = tokens(8, random.randint(128, 900))
        text = actor.eval().generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=True, min_new_tokens=6, max_new_tokens=6, pad_token_id=0
        )
        with torch.no_grad():
            base = reference.cuda()(text).logits.log_softmax(-1).gather(-1, text[..., None])
        reference.cpu()
        torch.cuda.empty_cache()
        (actor.train()(text, use_cache=False).logits.log_softmax(-1).gather(-1, text[..., None]) - base).mean().backward()
        opt.step()
        opt.zero_grad()
    return actor, opt
