package gen

import (
	"fmt"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// mobileNet has the shapes of MobileNet v1 at half width: 149 million multiply-adds, 1.3 MB of
// weights and activations of up to 392 KiB.
const mobileNet = "conv3-16/2 dw3 conv1-32 dw3/2 conv1-64 dw3 conv1-64 dw3/2 conv1-128 dw3 conv1-128 dw3/2 conv1-256 " +
	"dw3 conv1-256 dw3 conv1-256 dw3 conv1-256 dw3 conv1-256 dw3 conv1-256 dw3/2 conv1-512 dw3 conv1-512 pool fc-1000"

// convnet runs a network layer by layer. A tensor lives from its layer to its last reader.
// Nothing is random but the host's gaps.
type convnet struct {
	seeded
	Layers      string      `option:"layers" help:"the layers, separated by spaces: convK-CHANNELS, dwK, poolK, pool, fc-OUTPUTS, addN; /S gives a stride"`
	Side        int64       `option:"side" help:"height and width of the input" min:"1" max:"16384"`
	Channels    int64       `option:"channels" help:"channels of the input" min:"1" max:"65536"`
	Batch       int64       `option:"batch" help:"images in an inference" min:"1" max:"4096"`
	ElementSize units.Bytes `option:"element_size" help:"bytes of a weight or an activation" min:"1" max:"8"`
	Inferences  int64       `option:"inferences" help:"passes through the network" min:"1" max:"100000000"`
	Weights     string      `option:"weights" help:"load each layer's weights when it runs, or keep all of them" choices:"streamed,resident"`
}

func newConvnet() workload {
	return &convnet{
		seeded: seeded{1}, Layers: mobileNet, Side: 224, Channels: 3, Batch: 1, ElementSize: 1, Inferences: 10, Weights: "resident",
	}
}

func (c *convnet) Validate() error {
	if _, err := c.network(); err != nil {
		return fmt.Errorf("layers: %w", err)
	}
	return nil
}

func (c *convnet) network() ([]layer, error) {
	return parseLayers(c.Layers, shape{c.Side, c.Channels}, c.Batch)
}

func (c *convnet) sizeOf(s shape) units.Bytes {
	return units.Bytes(c.Batch*s.side*s.side*s.channels) * c.ElementSize
}

func (c *convnet) play(e *emitter) {
	layers, _ := c.network() // Validate has passed
	resident := make([]block, len(layers))
	if c.Weights == "resident" {
		e.phase("load")
		for i, l := range layers {
			resident[i] = c.load(e, l)
		}
	}
	for n := int64(0); n < c.Inferences && !e.Stopped; n++ {
		c.infer(e, layers, resident)
	}
	e.free(resident...)
}

func (c *convnet) load(e *emitter, l layer) block {
	weights := e.alloc(units.Bytes(l.weights) * c.ElementSize)
	if weights.size > 0 {
		e.transfer("load_weights", model.CopyToDevice, weights.size, weights)
	}
	return weights
}

func (c *convnet) infer(e *emitter, layers []layer, resident []block) {
	// Tensor i is the input of layer i.
	tensors, lastReader := make([]block, len(layers)+1), make([]int, len(layers))
	for i, l := range layers {
		lastReader[i], lastReader[i-l.skip] = i, i
	}
	e.phase("inference")
	tensors[0] = e.alloc(c.sizeOf(shape{c.Side, c.Channels}))
	e.transfer("load_input", model.CopyToDevice, tensors[0].size, tensors[0])
	for i, l := range layers {
		var streamed, skipped block
		if c.Weights == "streamed" {
			streamed = c.load(e, l)
		}
		if l.skip > 0 {
			skipped = tensors[i-l.skip]
		}
		tensors[i+1] = e.alloc(c.sizeOf(l.output))
		e.kernel(l.name, l.operations, tensors[i], skipped, resident[i], streamed, tensors[i+1])
		e.free(streamed)
		if lastReader[i] == i {
			e.free(tensors[i])
		}
		if lastReader[i-l.skip] == i {
			e.free(skipped)
		}
	}
	answer := tensors[len(layers)]
	e.transfer("store_output", model.CopyToHost, answer.size, answer)
	e.sync()
	e.free(answer)
}
