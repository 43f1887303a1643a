package chrome

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// cost is the least work that an operator can do: its arithmetic, a multiply-add being two
// operations, and reading each operand and writing each result once. The zero cost is unknown.
type cost struct {
	operations, bytes float64
	// inherit says that the enclosing operator has the shapes, and so the cost.
	inherit bool
	// later gives a cost that is known only once the whole trace has been read.
	later func() cost
}

// costRules is by operator name. Where one of these calls another, only the inner one counts.
var costRules = map[string]func(inputs) cost{
	"mm": product(0), "bmm": product(0), "mv": product(0), "dot": product(0), "_scaled_mm": product(0), "_int_mm": product(0),
	"addmm": product(1), "baddbmm": product(1), "addbmm": product(1), "addmv": product(1), "_addmm_activation": product(1),

	"_scaled_dot_product_flash_attention":              attention(0, 4),
	"_scaled_dot_product_efficient_attention":          attention(0, 6),
	"_scaled_dot_product_cudnn_attention":              attention(0, 6),
	"_scaled_dot_product_flash_attention_backward":     attention(1, 11),
	"_scaled_dot_product_efficient_attention_backward": attention(1, 11),
	"_scaled_dot_product_cudnn_attention_backward":     attention(1, 14),

	"convolution": convolution, "_convolution": convolution, "convolution_backward": convolutionBackward,

	// Before PyTorch 1.11 each gradient had an operator of its own, inside one that has the shapes.
	"cudnn_convolution_backward":        func(in inputs) cost { return in.gradient(in.shape(0), in.shape(2), in.shape(1), false) },
	"cudnn_convolution_backward_input":  func(inputs) cost { return cost{inherit: true} },
	"cudnn_convolution_backward_weight": func(inputs) cost { return cost{inherit: true} },
}

// inputs are an operator's arguments, as record_shapes notes them.
type inputs struct {
	Dims   []jsontext.Value `json:"Input Dims"`
	Types  []string         `json:"Input type"`
	Values []string         `json:"Concrete Inputs"`

	outputs convolutionOutputs
}

// parseInputs gives no inputs where they are not in the usual form, so the cost is unknown.
func parseInputs(e *event, outputs convolutionOutputs) inputs {
	var in inputs
	if e.parseArgs(&in) != nil {
		in = inputs{}
	}
	in.outputs = outputs
	return in
}

type shape []float64

func (s shape) elements() float64 {
	n := 1.0
	for _, length := range s {
		n *= max(0, length)
	}
	return n
}

func (in inputs) shape(i int) shape {
	var s shape
	if i >= len(in.Dims) || json.Unmarshal(in.Dims[i], &s) != nil {
		return nil
	}
	return s
}

func (in inputs) value(i int) string {
	if i >= len(in.Values) {
		return ""
	}
	return in.Values[i]
}

// list reads an argument such as "[2, 2]" as n numbers; a single one stands for all.
func (in inputs) list(i, n int) []float64 {
	items := strings.Split(strings.Trim(in.value(i), "[]"), ",")
	if len(items) != 1 && len(items) != n {
		return nil
	}
	numbers := make([]float64, n)
	for k := range numbers {
		number, err := strconv.Atoi(strings.TrimSpace(items[k%len(items)]))
		if err != nil {
			return nil
		}
		numbers[k] = float64(number)
	}
	return numbers
}

var elementSizes = map[string]float64{
	"double": 8, "float": 4, "c10::Half": 2, "c10::BFloat16": 2, "long int": 8, "long": 8, "int": 4, "short int": 2,
	"signed char": 1, "unsigned char": 1, "bool": 1, "c10::complex<float>": 8, "c10::complex<double>": 16,
}

// elementSize is 0 for an unknown type, which leaves the traffic unknown.
func (in inputs) elementSize(i int) float64 {
	if i >= len(in.Types) {
		return 0
	}
	if strings.HasPrefix(in.Types[i], "c10::Float8") {
		return 1
	}
	return elementSizes[in.Types[i]]
}

// product is for matrices, batches of them, or vectors, at arguments first and first+1.
func product(first int) func(inputs) cost {
	return func(in inputs) cost {
		a, b := in.shape(first), in.shape(first+1)
		if len(a) == 0 || len(b) == 0 {
			return cost{}
		}
		columns := 1.0
		if len(b) > 1 {
			columns = b[len(b)-1]
		}
		moved := a.elements() + b.elements() + a[:len(a)-1].elements()*columns
		if first > 0 {
			moved += in.shape(0).elements()
		}
		return cost{operations: 2 * a.elements() * columns, bytes: moved * in.elementSize(first)}
	}
}

// attention is for query, key and value of shape (batch, heads, length, width) from argument
// first on. The backward pass has the output's gradient before them.
func attention(first, causal int) func(inputs) cost {
	return func(in inputs) cost {
		q, k, v := in.shape(first), in.shape(first+1), in.shape(first+2)
		if len(q) != 4 || len(k) != 4 || len(v) != 4 {
			return cost{}
		}
		pairs := q[2] * k[2]
		if in.value(causal) == "True" && q[2] == k[2] {
			pairs = q[2] * (q[2] + 1) / 2
		}
		width := q[3] + v[3]
		moved := q.elements() + k.elements() + v.elements() + q[:3].elements()*v[3]
		if first > 0 { // the scores again, and the gradients of the scores, query, key and value
			width, moved = 3*q[3]+2*v[3], 2*moved
		}
		return cost{operations: 2 * q[0] * q[1] * pairs * width, bytes: moved * in.elementSize(first)}
	}
}

// convolutionOutputs gives the output's shape by those of the input and the weight, as backward
// passes show it, or nil where they disagree. Before PyTorch 2.1, traces have no strides.
type convolutionOutputs map[string]shape

func (o convolutionOutputs) note(input, weight, output shape) {
	key := fmt.Sprint(input, weight)
	if old, ok := o[key]; ok && old.elements() != output.elements() {
		output = nil
	}
	o[key] = output
}

// convolve is the cost of a convolution, and equally of each of its two gradients.
func convolve(input, weight, output shape, transposed bool, elementSize float64) cost {
	if len(input) < 3 || len(weight) != len(input) || len(output) != len(input) {
		return cost{}
	}
	points := output
	if transposed {
		points = input
	}
	return cost{
		operations: 2 * points.elements() * weight[1:].elements(),
		bytes:      (input.elements() + weight.elements() + output.elements()) * elementSize,
	}
}

// isTransposed falls back on the channels: a transposed weight begins with those of the input.
func isTransposed(flag string, weight, output shape) bool {
	return flag == "True" || flag == "" && len(weight) > 0 && len(output) > 1 && weight[0] != output[1]
}

// convolution takes (input, weight, bias, stride, padding, dilation, transposed, output_padding, groups).
func convolution(in inputs) cost {
	input, weight, element := in.shape(0), in.shape(1), in.elementSize(0)
	n := len(input) - 2
	if n < 1 || len(weight) != len(input) {
		return cost{}
	}
	stride, padding, dilation, extra, groups := in.list(3, n), in.list(4, n), in.list(5, n), in.list(7, n), in.list(8, 1)
	transposed := in.value(6) == "True"
	if stride == nil || padding == nil || dilation == nil || transposed && (extra == nil || groups == nil) {
		outputs := in.outputs
		return cost{later: func() cost {
			output := outputs[fmt.Sprint(input, weight)]
			return convolve(input, weight, output, isTransposed("", weight, output), element)
		}}
	}
	output := shape{input[0], weight[0]}
	if transposed {
		output[1] = weight[1] * groups[0]
	}
	for i := range n {
		window := dilation[i]*(weight[2+i]-1) + 1
		if transposed {
			output = append(output, (input[2+i]-1)*stride[i]-2*padding[i]+window+extra[i])
		} else {
			output = append(output, math.Floor((input[2+i]+2*padding[i]-window)/stride[i])+1)
		}
	}
	return convolve(input, weight, output, transposed, element)
}

func (in inputs) gradient(input, weight, output shape, transposed bool) cost {
	in.outputs.note(input, weight, output)
	return convolve(input, weight, output, transposed, in.elementSize(0))
}

// convolutionBackward takes the output's gradient, the input and the weight, and at 10 a mask of
// the gradients wanted: the input's, the weight's, the bias's.
func convolutionBackward(in inputs) cost {
	output, weight := in.shape(0), in.shape(2)
	one := in.gradient(in.shape(1), weight, output, isTransposed(in.value(7), weight, output))
	gradients := 2.0
	if mask := strings.Split(in.value(10), ","); len(mask) == 3 {
		gradients = float64(strings.Count(mask[0]+mask[1], "True"))
	}
	return cost{operations: gradients * one.operations, bytes: gradients * one.bytes}
}
