package tflite

import (
	"encoding/binary"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/tensorid"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace/internal/readertest"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

var reader = readertest.Reader(Read)

const int8Type, opReshape, opSoftmax = 9, 22, 25

func activation(name string, shape ...int) fields {
	return fields{tensorName: name, tensorShape: shape, tensorType: int8Type}
}

func call(codeIndex int, inputs []int, output int) fields {
	return fields{operatorCodeIndex: codeIndex, operatorInputs: inputs, operatorOutputs: []int{output}}
}

// tiny is a convolution without a bias, a reshape and a softmax.
type tiny struct{ codes, tensors, operators, buffers, metadata, others []fields }

func tinyModel(change func(*tiny)) []byte {
	m := tiny{
		codes: []fields{{codeOld: opConv}, {codeOld: opReshape, codeNew: opReshape}, {codeNew: opSoftmax}},
		tensors: []fields{
			activation("in", 1, 5, 5, 2), {tensorName: "filter", tensorShape: []int{4, 3, 3, 2}, tensorBuffer: 1},
			activation("conv", 1, 3, 3, 4), activation("", 1, 36), activation("out", 1, 36),
		},
		operators: []fields{call(0, []int{0, 1, -1}, 2), call(1, []int{2}, 3), call(2, []int{3}, 4)},
		buffers:   []fields{{}, {bufferData: strings.Repeat("w", 72)}},
	}
	if change != nil {
		change(&m)
	}
	main := fields{subgraphTensors: m.tensors, subgraphInputs: []int{0}, subgraphOutputs: []int{4}, subgraphSteps: m.operators}
	return build(fields{modelCodes: m.codes, modelSubgraphs: append([]fields{main}, m.others...), modelBuffers: m.buffers, modelMetadata: m.metadata})
}

func offlinePlan(offsets ...int32) func(*tiny) {
	return func(m *tiny) {
		words, _ := binary.Append(nil, binary.LittleEndian, append([]int32{0, 0, int32(len(offsets))}, offsets...))
		m.buffers = append(m.buffers, fields{bufferData: string(words)})
		m.metadata = []fields{{metadataName: "OfflineMemoryAllocation", metadataBuffer: 2}}
	}
}

// branches turns the reshape into an IF of two subgraphs, of which the first is a softmax.
func branches(otherwise int) func(*tiny) {
	return func(m *tiny) {
		m.codes[1], m.operators[1][operatorOpts] = fields{codeOld: opIf}, fields{0: 1, 1: otherwise}
		m.others = []fields{
			{subgraphTensors: []fields{activation("x", 36), activation("y", 36)}, subgraphInputs: []int{0}, subgraphOutputs: []int{1},
				subgraphSteps: []fields{call(2, []int{0}, 1)}},
			{subgraphTensors: []fields{activation("z", 36)}, subgraphInputs: []int{0}, subgraphOutputs: []int{0}},
		}
	}
}

// contents returns "size first last" by id, and the work.
func contents(t *testing.T, trace *model.Trace) (tensors map[string]string, works []model.Work) {
	t.Helper()
	tensors, idOf := map[string]string{}, map[model.Slot]string{}
	for batch, err := range trace.Batches() {
		require.NoError(t, err)
		for i, e := range batch.Events {
			switch e.Op {
			case model.Alloc:
				idOf[e.Slot], tensors[batch.IDs[i]] = batch.IDs[i], fmt.Sprint(int64(e.Size), int64(e.Time))
			case model.Free:
				tensors[idOf[e.Slot]] += fmt.Sprint(" ", int64(e.Time-1))
			case model.Compute:
				works = append(works, *batch.WorkOf(&e))
			default:
			}
		}
	}
	return tensors, works
}

func TestAModelIsATrace(t *testing.T) {
	trace := reader.MustOpen(t, tinyModel(func(m *tiny) {
		m.tensors[0][tensorSignature] = []int{-1, 5, 5, 2}
		m.tensors = append(m.tensors, activation("empty", 0), fields{tensorShape: []int{8}, tensorIsVariable: 1}, fields{tensorType: 13})
	}))
	tensors, works := contents(t, trace)
	assert.Equal(t, map[string]string{"t0:in": "64 0 1", "t2:conv": "48 1 2", "t3": "48 2 3", "t4:out": "48 3 3"}, tensors)
	assert.Equal(t, []model.Work{
		{Name: "00 CONV_2D", Operations: 2 * 36 * 18, Bytes: 50 + 72 + 36, Weights: 72, Buffers: []model.Slot{0, 1}},
		{Name: "01 RESHAPE", Bytes: 72, Buffers: []model.Slot{1, 0}},
		{Name: "02 SOFTMAX", Bytes: 72, Buffers: []model.Slot{0, 1}},
	}, works)
	require.Len(t, trace.Warnings, 2)
	assert.Contains(t, trace.Warnings[0], "scratch")
	assert.Contains(t, trace.Warnings[1], ": SOFTMAX (1).")
}

func TestOtherProductsAreCounted(t *testing.T) {
	for want, change := range map[int64]func(*tiny){
		36 * 9:  func(m *tiny) { m.codes[0][codeOld] = opDepthwiseConv },
		36 * 7:  func(m *tiny) { m.codes[0][codeOld], m.tensors[1][tensorShape] = opFullyConnected, []int{4, 7} },
		50 * 36: func(m *tiny) { m.codes[0][codeOld], m.operators[0][operatorInputs] = opTransposeConv, []int{-1, 1, 0} },
		36 * 2:  func(m *tiny) { m.codes[0][codeOld] = opBatchMatMul },
		36 * 5:  func(m *tiny) { m.codes[0][codeOld], m.operators[0][operatorOpts] = opBatchMatMul, fields{0: 1} },
		36 * 24: func(m *tiny) { m.codes[0][codeNew], m.tensors[1][tensorShape] = opConv3D, []int{2, 2, 3, 2, 4} },
	} {
		_, works := contents(t, reader.MustOpen(t, tinyModel(change)))
		assert.Equal(t, 2*want, works[0].Operations)
	}
}

func TestUnknownOperatorsAreNamed(t *testing.T) {
	trace := reader.MustOpen(t, tinyModel(func(m *tiny) {
		m.codes[1], m.codes[2] = fields{codeOld: opCustom, codeCustomName: "Mine"}, fields{codeOld: 127, codeNew: 999}
		m.tensors[1][tensorShape] = []int{72}
	}))
	assert.Contains(t, trace.Warnings[1], `BUILTIN_999 (1), CONV_2D (1), CUSTOM "Mine" (1)`)
	assert.Subset(t, builtinNames, withoutArithmetic)
	assert.Equal(t, "CALL_ONCE", kind{code: opCallOnce}.String())
}

func TestACallersTensorsSpanItsSubgraphs(t *testing.T) {
	trace := reader.MustOpen(t, tinyModel(branches(2)))
	tensors, _ := contents(t, trace)
	assert.Equal(t, map[string]string{
		"t0:in": "64 0 1", "t2:conv": "48 1 5", "t3": "48 2 6", "t4:out": "48 6 6", "t5:x": "48 3 4", "t6:y": "48 4 4", "t7:z": "48 5 5",
	}, tensors)
	assert.Contains(t, trace.Warnings[2], "both branches")
}

func TestAnOfflinePlanPinsItsTensors(t *testing.T) {
	for batch := range reader.MustOpen(t, tinyModel(offlinePlan(96, -1, -1, 96, -1))).Batches() {
		assert.Equal(t, model.Event{Op: model.Alloc, Size: 64, Alignment: 16, Pinned: true, Address: 96}, batch.Events[0])
		assert.False(t, batch.Events[1].Pinned)
	}
}

func TestBadModels(t *testing.T) {
	for want, change := range map[string]func(*tiny){
		`tensor 2, "conv": its shape is dynamic, [1 -1 -1 4]`: func(m *tiny) { m.tensors[2][tensorSignature] = []int{1, -1, -1, 4} },
		`is dynamic or too large`:                             func(m *tiny) { m.tensors[2][tensorShape] = []int{1 << 30, 1 << 30, 1 << 30} },
		`output of Vela`:                                      func(m *tiny) { m.codes[0] = fields{codeOld: opCustom, codeCustomName: "ethos-u"} },
		`their type has number 5`:                             func(m *tiny) { m.tensors[0][tensorType] = 5 },
		`buffer 7, and there are 2`:                           func(m *tiny) { m.tensors[1][tensorBuffer] = 7 },
		`operator 1: it refers to tensor 9`:                   func(m *tiny) { m.operators[1][operatorInputs] = []int{9} },
		`operator 2 has code number 3`:                        func(m *tiny) { m.operators[2][operatorCodeIndex] = 3 },
		`subgraph 0 calls itself`:                             branches(0),
		`calls subgraph 3, and there are 3`:                   branches(3),
		`an offset for each of the 5 tensors`:                 offlinePlan(0),
		`"in" and "conv" overlap`:                             offlinePlan(0, -1, 48, -1, -1),
		`no multiple of 16`:                                   offlinePlan(8, -1, -1, -1, -1),
	} {
		_, err := reader.Open(tinyModel(change), nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestACutModelIsRefused(t *testing.T) {
	whole := tinyModel(offlinePlan(-1, -1, -1, -1, -1))
	for length := 8; length < len(whole); length++ {
		_, err := reader.Open(whole[:length], nil)
		require.ErrorIs(t, err, errOutside, length)
	}
}

func TestCallsCannotMultiplyWithoutBound(t *testing.T) {
	_, err := reader.Open(tinyModel(func(m *tiny) {
		branches(1)(m)
		m.others = nil
		for next := 2; next < 60; next++ {
			m.others = append(m.others, fields{subgraphSteps: []fields{{operatorCodeIndex: 1, operatorOpts: fields{0: next, 1: next}}}})
		}
		m.others = append(m.others, fields{})
	}), nil)
	assert.ErrorContains(t, err, "the limit")
}

func FuzzModel(f *testing.F) {
	for _, change := range []func(*tiny){nil, branches(2), offlinePlan(96, -1, -1, 96, -1)} {
		f.Add(tinyModel(change))
	}
	f.Fuzz(reader.Fuzz)
}

func openPublic(t *testing.T, name string) (*model.Trace, error) {
	t.Helper()
	path := testenv.SharedGlob(t, "public/tflite/"+name+".tflite*")[0]
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return reader.Open(data, nil)
}

func TestSizesAndLifetimesEqualTFLMs(t *testing.T) {
	const id, kind, size, first, last = 0, 3, 7, 8, 9
	for _, path := range testenv.SharedGlob(t, "recordings/tflm/*.csv") {
		name := strings.TrimSuffix(filepath.Base(path), ".csv")
		trace, err := openPublic(t, name)
		if strings.HasSuffix(name, "_vela") {
			assert.ErrorContains(t, err, "output of Vela")
			continue
		}
		require.NoError(t, err, name)
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		require.NoError(t, err)
		want, got := map[string]string{}, map[string]string{}
		for _, row := range rows {
			if row[kind] == "planned" {
				want[row[id]] = row[size] + " " + row[first] + " " + row[last]
			}
		}
		tensors, _ := contents(t, trace)
		for id, tensor := range tensors {
			number, _ := tensorid.Number(id)
			got["t"+strconv.Itoa(number)] = tensor
		}
		assert.Equal(t, want, got, name)
	}
}

func TestOperationsOfPublicModels(t *testing.T) {
	for name, multiplyAdds := range map[string]int64{
		"ad01": 264_192, "dtln": 32_896, "kws_dscnn": 2_656_768, "micro_speech": 336_000, "resnet8": 12_501_632, "vww_96": 7_489_664,
	} {
		trace, err := openPublic(t, name)
		require.NoError(t, err)
		_, works := contents(t, trace)
		var operations int64
		for _, work := range works {
			operations += work.Operations
		}
		assert.Equal(t, 2*multiplyAdds, operations, name)
		assert.Equal(t, name == "dtln", strings.Contains(strings.Join(trace.Warnings, ""), "UNIDIRECTIONAL_SEQUENCE_LSTM (2)"), name)
	}
	_, err := openPublic(t, "rfb_320")
	assert.ErrorContains(t, err, "its shape is dynamic")
}

func TestAnOperatorsTrafficNeverWrapsRound(t *testing.T) {
	op := operator{inputs: slices.Repeat([]*tensor{{bytes: 16 * mostElements}}, 1<<20)}
	work, _ := op.cost()
	assert.Greater(t, work.Bytes, units.MaxBytes)
}
