package trace

import (
	"github.com/allocsim/allocsim/internal/table"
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
	colName
	colKind
	colOperations
	colBytes
	colDuration
	colOccupancy
	colBuffers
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
	colName:       {Name: "name"},
	colKind:       {Name: "kind"},
	colOperations: {Name: "operations"},
	colBytes:      {Name: "bytes"},
	colDuration:   {Name: "duration_ns"},
	colOccupancy:  {Name: "occupancy"},
	colBuffers:    {Name: "buffers"},
	colStack:      {Name: "stack", Private: true},
}

// Rows that come before every event and stand for the blocks of Header.Start.
const (
	opLive Op = iota + 64
	opLivePending
)

var (
	rowOpNames = func() map[Op]string {
		names := map[Op]string{}
		for op := Alloc; op <= SegmentUnmap; op++ {
			if op <= Phase || isEvidence(op) {
				names[op] = op.String()
			}
		}
		names[opLive], names[opLivePending] = "live", "live_pending"
		return names
	}()
	kindNames = []string{
		Kernel: "kernel", Memset: "memset",
		CopyOnDevice: "copy_on_device", CopyToDevice: "copy_to_device", CopyToHost: "copy_to_host",
	}
	opsByName = func() map[string]Op {
		ops := map[string]Op{}
		for op, name := range rowOpNames {
			ops[name] = op
		}
		return ops
	}()
)

// begins reports whether the operation brings a block into being.
func begins(op Op) bool { return op == Alloc || op == Reserve || isOld(op) }

// old reports whether the row is a block that is older than the history.
func isOld(op Op) bool { return op >= opLive }

func isEvidence(op Op) bool { return op >= SegmentAlloc && op <= SegmentUnmap }
func hasWork(op Op) bool    { return op == Compute || op == Sync || op == Phase }
func hasBlock(op Op) bool   { return op != EmptyCache && !hasWork(op) && !isEvidence(op) }
