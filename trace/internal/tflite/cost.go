package tflite

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// The codes of the operators that need more than their name.
const (
	opConv, opDepthwiseConv, opFullyConnected, opTransposeConv, opBatchMatMul, opConv3D = 3, 4, 9, 67, 126, 132
	opCustom, opIf, opWhile, opCallOnce                                                 = 32, 118, 119, 129
)

// builtinNames are in order of code, ten to a line.
var builtinNames = strings.Fields(`
	ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED
	HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU
	RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS
	SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE
	MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT
	LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG
	PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE
	EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN
	FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN
	FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE
	MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE
	RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
	NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER CUMSUM CALL_ONCE
	BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE
	REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL
	GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST`)

// withoutArithmetic are the operators that only move data or call others, so that traffic is all their cost.
var withoutArithmetic = strings.Fields(`
	CONCATENATION DEPTH_TO_SPACE SPACE_TO_DEPTH RESHAPE PAD PADV2 MIRROR_PAD GATHER GATHER_ND BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND
	TRANSPOSE SQUEEZE EXPAND_DIMS SLICE STRIDED_SLICE SPLIT SPLIT_V PACK UNPACK TILE SHAPE FILL ZEROS_LIKE BROADCAST_TO REVERSE_V2
	RESIZE_NEAREST_NEIGHBOR VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE IF WHILE`)

func (k kind) String() string {
	switch {
	case k.code == opCustom:
		return fmt.Sprintf("CUSTOM %.60q", k.customName)
	case k.code >= 0 && k.code < len(builtinNames):
		return builtinNames[k.code]
	}
	return fmt.Sprint("BUILTIN_", k.code)
}

// cost returns an operator's arithmetic and its least traffic: each input and output once.
// counted is false if it has arithmetic that is unknown.
func (op *operator) cost() (work model.Work, counted bool) {
	for _, t := range slices.Concat(op.inputs, op.outputs) {
		if t == nil {
			continue
		}
		// The sum stops just above what a trace may have, and so is refused rather than wrapping round.
		if work.Bytes = min(work.Bytes+t.bytes, units.MaxBytes+1); t.constant {
			work.Weights += t.bytes
		}
	}
	multiplyAdds, counted := op.multiplyAdds()
	work.Operations = 2 * multiplyAdds
	return work, counted || slices.Contains(withoutArithmetic, op.String())
}

// multiplyAdds is the elements that an operator computes, times the products that each takes.
func (op *operator) multiplyAdds() (_ int64, counted bool) {
	first, filter, elements := shapeOf(op.inputs, 0), shapeOf(op.inputs, 1), shapeOf(op.outputs, 0)
	var products []int
	switch {
	case op.code == opConv && len(filter) == 4: // outputs, height, width, inputs
		products = filter[1:]
	case op.code == opDepthwiseConv && len(filter) == 4: // 1, height, width, channels
		products = filter[1:3]
	case op.code == opFullyConnected && len(filter) == 2: // outputs, inputs
		products = filter[1:]
	case op.code == opConv3D && len(filter) == 5: // depth, height, width, inputs, outputs
		products = filter[:4]
	case op.code == opTransposeConv && len(filter) == 4: // each element of the data is spread over the output
		elements, products = shapeOf(op.inputs, 2), filter[:3]
	case op.code == opBatchMatMul && len(first) >= 2:
		const isTransposed = 0 // the option's slot
		inner := len(first) - 1 - int(min(op.options.number(isTransposed, 1), 1))
		products = first[inner : inner+1]
	default:
		return 0, false
	}
	count := int64(1)
	for _, length := range slices.Concat(elements, products) {
		if length > 0 && count > math.MaxInt64/2/int64(length) {
			return 0, false
		}
		count *= int64(length)
	}
	return count, elements != nil
}

func shapeOf(tensors []*tensor, i int) []int {
	if i >= len(tensors) || tensors[i] == nil {
		return nil
	}
	return tensors[i].shape
}

// callees returns the numbers of the subgraphs that an operator runs, which are its first options.
func (op *operator) callees() []int64 {
	switch op.code {
	case opCallOnce:
		return []int64{op.options.number(0, 4)}
	case opIf, opWhile:
		return []int64{op.options.number(0, 4), op.options.number(1, 4)}
	}
	return nil
}
