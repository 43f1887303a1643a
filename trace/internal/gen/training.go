package gen

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// training is a transformer with 16-bit weights and activations, as a chain of operations. The
// forward pass keeps what the backward pass needs, so activations pile up and leave in reverse,
// among gradients that stay until the optimizer has run.
type training struct {
	seeded
	Steps      int64  `option:"steps" help:"training steps" min:"1" max:"100000000"`
	Layers     int    `option:"layers" help:"transformer layers" min:"1" max:"1024"`
	Hidden     int64  `option:"hidden" help:"width of the model; an attention head is 64 wide" min:"64" max:"65536"`
	Vocabulary int64  `option:"vocabulary" help:"tokens in the vocabulary" min:"1" max:"1048576"`
	Batch      int64  `option:"batch" help:"sequences in a step" min:"1" max:"4096"`
	MinSeq     int64  `option:"min_seq" help:"shortest sequence length of a step" min:"1" max:"1048576"`
	MaxSeq     int64  `option:"max_seq" help:"longest sequence length of a step" min:"1" max:"1048576"`
	PadTo      int64  `option:"pad_to" help:"round each step's length up to a multiple of this" min:"1" max:"1048576"`
	Checkpoint bool   `option:"checkpoint" help:"keep only each layer's input, and run the layer again in the backward pass"`
	Optimizer  string `option:"optimizer" help:"adam keeps two 32-bit values for each weight" choices:"adam,sgd"`
}

func newTraining() workload {
	return &training{
		seeded: seeded{1}, Steps: 20, Layers: 12, Hidden: 768, Vocabulary: 32000, Batch: 8,
		MinSeq: 128, MaxSeq: 1024, PadTo: 1, Optimizer: "adam",
	}
}

func (t *training) Validate() error {
	if t.MinSeq > t.MaxSeq {
		return fmt.Errorf("min_seq, %d, is above max_seq, %d", t.MinSeq, t.MaxSeq)
	}
	// This keeps every count of operations and every sum of sizes within 63 bits.
	const mostElements = 1 << 42
	seq := t.padded(t.MaxSeq)
	if t.Batch*seq > mostElements/max(4*t.Hidden, t.Vocabulary, t.Hidden/headWidth*seq) {
		return fmt.Errorf("a tensor would have over %d elements: lower batch or max_seq", int64(mostElements))
	}
	return nil
}

func (t *training) padded(seq int64) int64 { return (seq + t.PadTo - 1) / t.PadTo * t.PadTo }

const (
	headWidth   = 64
	elementSize = 2
)

// operation is one link of the chain; sizes are in elements.
type operation struct {
	name            string
	weights, output int64
	work            int64
	// dropsInput says that the backward pass does not need the input.
	dropsInput bool
}

// stages returns the model's operations for a sequence length: embedding, each layer, and head.
func (t *training) stages(seq int64) [][]operation {
	tokens, h := t.Batch*seq, t.Hidden
	scores := tokens * seq * (h / headWidth)
	linear := func(name string, in, out int64) operation {
		return operation{name: name, weights: in * out, output: tokens * out, work: 2 * tokens * in * out}
	}
	norm := operation{name: "layer_norm", weights: 2 * h, output: tokens * h, work: 8 * tokens * h}
	layer := []operation{
		norm,
		linear("qkv", h, 3*h),
		{name: "attention_scores", output: scores, work: 2 * scores * headWidth},
		{name: "softmax", output: scores, work: 5 * scores, dropsInput: true},
		{name: "attention_values", output: tokens * h, work: 2 * scores * headWidth},
		linear("projection", h, h),
		norm,
		linear("mlp_up", h, 4*h),
		{name: "gelu", output: 4 * tokens * h, work: 32 * tokens * h},
		linear("mlp_down", 4*h, h),
	}
	return slices.Concat(
		[][]operation{{{name: "embedding", weights: t.Vocabulary * h, output: tokens * h}}},
		slices.Repeat([][]operation{layer}, t.Layers),
		[][]operation{{norm, linear("logits", h, t.Vocabulary), {name: "loss", output: tokens, work: 5 * tokens * t.Vocabulary}}},
	)
}

// node is the memory of one operation.
type node struct {
	weights, gradient, input block
	moments                  [2]block
}

func elements(n int64) units.Bytes { return units.Bytes(n * elementSize) }

func (t *training) play(e *emitter) {
	e.phase("load")
	var network [][]node
	for _, stage := range t.stages(1) {
		nodes := make([]node, len(stage))
		for i, op := range stage {
			if nodes[i].weights = e.alloc(elements(op.weights)); op.weights > 0 {
				e.transfer("load_weights", model.CopyToDevice, elements(op.weights), nodes[i].weights)
			}
		}
		network = append(network, nodes)
	}
	for step := int64(0); step < t.Steps && !e.Stopped; step++ {
		t.step(e, network, t.padded(e.Between(t.MinSeq, t.MaxSeq)))
	}
	e.phase("unload")
	for _, n := range slices.Concat(network...) {
		e.free(n.weights, n.moments[0], n.moments[1])
	}
}

func (t *training) step(e *emitter, network [][]node, seq int64) {
	const tokenSize = 8
	stages := t.stages(seq)
	recomputed := func(stage int) bool { return t.Checkpoint && stage > 0 && stage <= t.Layers }

	e.phase("forward")
	flow := e.alloc(units.Bytes(t.Batch * seq * tokenSize))
	e.transfer("load_batch", model.CopyToDevice, flow.size, flow)
	for i, stage := range stages {
		flow = forward(e, stage, network[i], flow, !recomputed(i))
	}
	e.phase("backward")
	for i, stage := range slices.Backward(stages) {
		if recomputed(i) {
			e.free(forward(e, stage, network[i], network[i][0].input, true))
		}
		flow = backward(e, stage, network[i], flow)
	}
	e.free(flow)
	e.phase("optimizer")
	for _, nodes := range network {
		for i := range nodes {
			t.update(e, &nodes[i])
		}
	}
	e.sync()
}

// forward runs a stage and returns its output. Without save, only the stage's own input is kept.
func forward(e *emitter, stage []operation, nodes []node, flow block, save bool) block {
	for i, op := range stage {
		output := e.alloc(elements(op.output))
		e.kernel(op.name, op.work, flow, nodes[i].weights, output)
		if nodes[i].input = flow; op.dropsInput || !save && i > 0 {
			e.free(flow)
			nodes[i].input = block{}
		}
		flow = output
	}
	return flow
}

// backward takes the gradient of a stage's output, and returns that of its input.
func backward(e *emitter, stage []operation, nodes []node, flow block) block {
	for i, op := range slices.Backward(stage) {
		n, size := &nodes[i], nodes[i].input.size
		if op.dropsInput {
			size = elements(stage[i-1].output)
		}
		next := e.alloc(size)
		n.gradient = e.alloc(n.weights.size)
		e.kernel(op.name+"_backward", 2*op.work, flow, n.input, n.weights, n.gradient, next)
		e.free(flow, n.input)
		flow = next
	}
	return flow
}

// update makes the optimizer's state on first use, as frameworks do, so that these long-lived blocks
// land in the holes of the first step.
func (t *training) update(e *emitter, n *node) {
	if n.weights.size == 0 {
		return
	}
	operations := 2 * int64(n.weights.size) / elementSize
	if t.Optimizer == "adam" {
		if operations *= 6; n.moments[0].size == 0 {
			n.moments = [2]block{e.alloc(2 * n.weights.size), e.alloc(2 * n.weights.size)}
		}
	}
	e.kernel(t.Optimizer, operations, n.weights, n.gradient, n.moments[0], n.moments[1])
	e.free(n.gradient)
}
