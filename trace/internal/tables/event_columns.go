package tables

import (
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/model"
)

// The columns of the event table, which the event CSV and Parquet share, in the order written.
const (
	colOp = iota
	colID
	colSize
	colStream
	colTime
	colAlignment
	colPool
	colPinned
	colFailed
	colAddress
	colPlace
	colName
	colKind
	colOperations
	colBytes
	colDuration
	colOccupancy
	colBuffers
	colWeights
	// colStack refers to the header, so only Parquet that we wrote has it.
	colStack
	eventColumnCount
)

var eventColumns = []table.Column{
	colOp:         {Name: "op", Required: true},
	colID:         {Name: "id", Required: true},
	colSize:       {Name: "size", Aliases: []string{"size_bytes"}, Required: true},
	colStream:     {Name: "stream"},
	colTime:       {Name: "time_ns"},
	colAlignment:  {Name: "alignment"},
	colPool:       {Name: "pool"},
	colPinned:     {Name: "pinned"},
	colFailed:     {Name: "failed"},
	colAddress:    {Name: "address"},
	colPlace:      {Name: "place"},
	colName:       {Name: "name"},
	colKind:       {Name: "kind"},
	colOperations: {Name: "operations"},
	colBytes:      {Name: "bytes"},
	colDuration:   {Name: "duration_ns"},
	colOccupancy:  {Name: "occupancy"},
	colBuffers:    {Name: "buffers"},
	colWeights:    {Name: "weight_bytes", Private: true},
	colStack:      {Name: "stack", Private: true},
}

// Rows that come before every event and stand for the blocks of Header.Start.
const (
	opLive model.Op = iota + 64
	opLivePending
)

// rowOpNames and opsByName translate the op column.
var rowOpNames, opsByName = func() (map[model.Op]string, map[string]model.Op) {
	names, ops := map[model.Op]string{opLive: "live", opLivePending: "live_pending"}, map[string]model.Op{}
	for op := model.Alloc; op <= model.Hole; op++ {
		if op <= model.Configure || isEvidence(op) {
			names[op] = op.String()
		}
	}
	for op, name := range names {
		ops[name] = op
	}
	return names, ops
}()

var kindNames = []string{
	model.Kernel: "kernel", model.Memset: "memset",
	model.CopyOnDevice: "copy_on_device", model.CopyToDevice: "copy_to_device", model.CopyToHost: "copy_to_host",
}

var placeNames = []string{model.Anywhere: "anywhere", model.Saved: "saved", model.Restored: "restored"}

// begins reports whether the operation brings a block into being.
func begins(op model.Op) bool { return op == model.Alloc || op == model.Reserve || isStarting(op) }

// isStarting reports whether the row is a block that was live when the trace began.
func isStarting(op model.Op) bool { return op >= opLive }

func isEvidence(op model.Op) bool { return op >= model.SegmentAlloc && op <= model.Hole }
func hasWork(op model.Op) bool    { return op >= model.Compute && op <= model.Configure }
func hasBlock(op model.Op) bool   { return op != model.EmptyCache && !hasWork(op) && !isEvidence(op) }
