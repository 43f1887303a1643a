package tflite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/units"
)

// The slots of the fields in TensorFlow Lite's schema.
const (
	modelCodes, modelSubgraphs, modelBuffers, modelMetadata          = 1, 2, 4, 6
	subgraphTensors, subgraphInputs, subgraphOutputs, subgraphSteps  = 0, 1, 2, 3
	tensorShape, tensorType, tensorBuffer, tensorName                = 0, 1, 2, 3
	tensorIsVariable, tensorSignature                                = 5, 7
	operatorCodeIndex, operatorInputs, operatorOutputs, operatorOpts = 0, 1, 2, 4
	codeOld, codeCustomName, codeNew                                 = 0, 1, 3
	bufferData, bufferOutsideSize                                    = 0, 2
	metadataName, metadataBuffer                                     = 0, 1
)

// elementWidths are the bytes of an element, by the number of its type. A resource handle (13)
// belongs to its kernel, and so takes none here.
var elementWidths = map[int64]units.Bytes{
	0: 4, 1: 2, 2: 4, 3: 1, 4: 8, 6: 1, 7: 2, 8: 8, 9: 1, 10: 8, 11: 16, 12: 8, 13: 0, 15: 4, 16: 2, 18: 2,
}

// mostElements bounds a tensor, so that its bytes cannot overflow.
const mostElements = 1 << 40

// network is the part of a model that memory and cost depend on.
type network struct {
	// tensors are numbered through all subgraphs.
	tensors   []*tensor
	subgraphs []subgraph
}

type subgraph struct {
	inputs, outputs []*tensor
	operators       []operator
}

type tensor struct {
	number int
	name   string
	shape  []int
	bytes  units.Bytes
	// A constant stays in the file, and a variable keeps its value from one inference to the next.
	constant, variable bool
	// offset is the place that the model's offline plan gives it, or negative.
	offset units.Bytes
}

// planned reports whether TensorFlow Lite Micro's planner places the tensor.
func (t *tensor) planned() bool { return !t.constant && !t.variable && t.bytes > 0 }

type operator struct {
	kind
	// An input that is left out is nil.
	inputs, outputs []*tensor
	options         table
}

// kind is a built-in operator's code, or the custom code with a name.
type kind struct {
	code       int
	customName string
}

func decode(file *flatBuffer) (*network, error) {
	n := &network{}
	err := n.read(file.root())
	// Whatever else seems wrong with a damaged file follows from the damage.
	return n, cmp.Or(file.err, err)
}

func (n *network) read(root table) error {
	var kinds []kind
	for _, code := range root.tables(modelCodes) {
		kinds = append(kinds, kind{int(max(code.number(codeOld, 1), code.number(codeNew, 4))), code.text(codeCustomName)})
	}
	if slices.Contains(kinds, kind{opCustom, "ethos-u"}) {
		return errors.New("it is the output of Vela, Arm's compiler (it has the operator ethos-u), whose tensors have fixed offsets " +
			"that overlap on purpose and cannot be placed again: give the model that Vela was given")
	}
	buffers := root.tables(modelBuffers)
	for i, graph := range root.tables(modelSubgraphs) {
		if err := n.readSubgraph(graph, kinds, buffers); err != nil {
			return fmt.Errorf("subgraph %d: %w", i, err)
		}
	}
	if len(n.subgraphs) == 0 {
		return errors.New("the model has no subgraph")
	}
	for _, entry := range root.tables(modelMetadata) {
		if entry.text(metadataName) == "OfflineMemoryAllocation" {
			return n.readOfflinePlan(buffers, entry.number(metadataBuffer, 4))
		}
	}
	return nil
}

func (n *network) readSubgraph(graph table, kinds []kind, buffers []table) (err error) {
	first := len(n.tensors)
	for i, stored := range graph.tables(subgraphTensors) {
		t := &tensor{number: len(n.tensors), name: stored.text(tensorName), offset: -1}
		if err := t.read(stored, buffers); err != nil {
			return fmt.Errorf("tensor %d, %.80q: %w", i, t.name, err)
		}
		n.tensors = append(n.tensors, t)
	}
	own := n.tensors[first:]
	var s subgraph
	if s.inputs, s.outputs, err = readEnds(graph, subgraphInputs, subgraphOutputs, own); err != nil {
		return err
	}
	for i, stored := range graph.tables(subgraphSteps) {
		index := stored.number(operatorCodeIndex, 4)
		if index >= int64(len(kinds)) {
			return fmt.Errorf("operator %d has code number %d, and the model lists %d", i, index, len(kinds))
		}
		op := operator{kind: kinds[index], options: stored.child(operatorOpts)}
		if op.inputs, op.outputs, err = readEnds(stored, operatorInputs, operatorOutputs, own); err != nil {
			return fmt.Errorf("operator %d: %w", i, err)
		}
		s.operators = append(s.operators, op)
	}
	n.subgraphs = append(n.subgraphs, s)
	return nil
}

// readEnds looks up the inputs and outputs of an operator or a subgraph among the subgraph's tensors.
func readEnds(t table, inputSlot, outputSlot int64, tensors []*tensor) (inputs, outputs []*tensor, err error) {
	lookUp := func(slot int64) (found []*tensor) {
		for _, index := range t.integers(slot) {
			switch {
			case index == -1:
				found = append(found, nil)
			case index < 0 || index >= len(tensors):
				err = fmt.Errorf("it refers to tensor %d, and there are %d", index, len(tensors))
			default:
				found = append(found, tensors[index])
			}
		}
		return found
	}
	inputs, outputs = lookUp(inputSlot), lookUp(outputSlot)
	return inputs, outputs, err
}

func (t *tensor) read(stored table, buffers []table) error {
	t.shape, t.variable = stored.integers(tensorShape), stored.number(tensorIsVariable, 1) != 0
	// An unknown batch is harmless: the stored shape has the one that is run.
	if signature := stored.integers(tensorSignature); len(signature) > 1 && slices.Contains(signature[1:], -1) {
		return fmt.Errorf("its shape is dynamic, %d, so its size is unknown until the model runs: convert the model with fixed input shapes",
			signature[:min(len(signature), 8)])
	}
	elements := int64(1)
	for _, length := range t.shape {
		if length < 0 || length > 0 && elements > mostElements/int64(length) {
			return fmt.Errorf("its shape, %d, is dynamic or too large", t.shape[:min(len(t.shape), 8)])
		}
		elements *= int64(length)
	}
	// Buffer 0 stands for none, and a model need not store it.
	if index := stored.number(tensorBuffer, 4); index < int64(len(buffers)) {
		_, data := buffers[index].vector(bufferData, 1)
		// A model of more than 2 GiB keeps its weights after the FlatBuffer.
		if t.bytes = units.Bytes(max(int64(len(data)), buffers[index].number(bufferOutsideSize, 8))); t.bytes > mostElements {
			return fmt.Errorf("its data is too large: %v", t.bytes)
		}
	} else if index > 0 {
		return fmt.Errorf("it refers to buffer %d, and there are %d", index, len(buffers))
	}
	if t.constant = t.bytes > 0; t.constant {
		return nil
	}
	width, known := elementWidths[stored.number(tensorType, 1)]
	if !known {
		return fmt.Errorf("the size of its elements is unknown: their type has number %d (5 is a string, 14 a variant, 17 an int4)", stored.number(tensorType, 1))
	}
	t.bytes = units.Bytes(elements) * width
	return nil
}

// readOfflinePlan reads a version, a subgraph's number, a count, and that many offsets.
func (n *network) readOfflinePlan(buffers []table, index int64) error {
	const headWords = 3
	var words []int
	if index < int64(len(buffers)) {
		at, data := buffers[index].vector(bufferData, 1)
		words = buffers[index].integersAt(at, len(data)/4)
	}
	if len(words) < headWords+len(n.tensors) || words[headWords-1] != len(n.tensors) {
		return fmt.Errorf("its offline plan, OfflineMemoryAllocation, does not have an offset for each of the %d tensors", len(n.tensors))
	}
	for i, t := range n.tensors {
		if t.offset = units.Bytes(words[headWords+i]); t.offset >= 0 && t.variable {
			return fmt.Errorf("its offline plan gives an offset to the variable %.80q, which is not modelled", t.name)
		}
	}
	return nil
}
