package gen

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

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

// shape is that of one image's square tensor.
type shape struct{ side, channels int64 }

type layer struct {
	name                string
	output              shape
	weights, operations int64
	// skip is how many layers back an add's second operand was an input, or 0.
	skip int
}

var layerPattern = regexp.MustCompile(`^(conv|dw|pool|fc|add)([1-9]\d{0,2})?(?:-([1-9]\d{0,5}))?(?:/([1-9]\d{0,2}))?$`)

var errLayerSyntax = errors.New("write convK-CHANNELS, dwK, poolK, pool, fc-OUTPUTS or addN, " +
	"with /S for a stride on the first three, as in conv3-16/2")

func parseLayers(text string, input shape, batch int64) ([]layer, error) {
	const mostLayers = 10000
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(words) == 0 || len(words) > mostLayers {
		return nil, fmt.Errorf("there must be from 1 to %d", mostLayers)
	}
	layers, inputs := make([]layer, len(words)), []shape{input}
	for i, word := range words {
		l, err := parseLayer(word, inputs, batch)
		if err != nil {
			return nil, fmt.Errorf("layer %d, %q: %w", i+1, word, err)
		}
		l.name = fmt.Sprintf("%02d %s", i+1, word)
		layers[i], inputs = l, append(inputs, l.output)
	}
	return layers, nil
}

// parseLayer reads the layer that follows those with these inputs; the last input is its own.
// Edges are padded, so that only a stride shrinks the image.
func parseLayer(word string, inputs []shape, batch int64) (layer, error) {
	parts := layerPattern.FindStringSubmatch(word)
	if parts == nil {
		return layer{}, errLayerSyntax
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(parts[i], 10, 64) // one that is left out is 0
		return n
	}
	kind, k, channels, stride := parts[1], number(2), number(3), number(4)
	in := inputs[len(inputs)-1]
	strided := func(fallback int64) int64 { return (in.side-1)/cmp.Or(stride, fallback) + 1 }

	var l layer
	var perOutput int64 // operations for one element of the output
	switch {
	case kind == "conv" && k > 0 && channels > 0:
		l.output, l.weights, perOutput = shape{strided(1), channels}, k*k*in.channels*channels, 2*k*k*in.channels
	case kind == "dw" && k > 0 && channels == 0:
		l.output, l.weights, perOutput = shape{strided(1), in.channels}, k*k*in.channels, 2*k*k
	case kind == "pool" && k > 0 && channels == 0:
		l.output, perOutput = shape{strided(k), in.channels}, k*k
	case kind == "pool" && channels == 0 && stride == 0:
		l.output, perOutput = shape{1, in.channels}, in.side*in.side
	case kind == "fc" && k == 0 && channels > 0 && stride == 0:
		perOutput = 2 * in.side * in.side * in.channels
		l.output, l.weights = shape{1, channels}, perOutput/2*channels
	case kind == "add" && k > 0 && channels == 0 && stride == 0:
		l.output, l.skip, perOutput = in, int(k), 1
		if err := checkSkip(inputs, l.skip); err != nil {
			return layer{}, err
		}
	default:
		return layer{}, errLayerSyntax
	}
	// The bounds keep operations, and the sum of all sizes, from overflowing.
	const mostElements, mostOperations = 1 << 42, 1 << 60
	outputs := batch * l.output.side * l.output.side * l.output.channels
	if max(outputs, batch*in.side*in.side*in.channels) > mostElements || perOutput > mostOperations/outputs || l.weights > mostElements {
		return layer{}, errors.New("it is too large")
	}
	l.operations = outputs * perOutput
	return l, nil
}

func checkSkip(inputs []shape, skip int) error {
	own := len(inputs) - 1
	if skip > own {
		return fmt.Errorf("only %d layers come before it", own)
	}
	if a, b := inputs[own-skip], inputs[own]; a != b {
		return fmt.Errorf("it adds tensors of different shapes, %[1]dx%[1]dx%[2]d and %[3]dx%[3]dx%[4]d", a.side, a.channels, b.side, b.channels)
	}
	return nil
}
