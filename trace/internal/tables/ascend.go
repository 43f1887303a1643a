package tables

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const (
	ascendName = iota
	ascendSize
	ascendAllocated
	ascendReleased
	ascendReusable
	ascendTotalAtAlloc
	ascendTotalAtRelease
	ascendPoolAtAlloc
	ascendPoolAtRelease
	ascendStream
	ascendDevice
)

// ascendColumns are those of operator_memory.csv, which torch_npu's profiler writes. Its KB and MB are KiB and MiB.
var ascendColumns = []table.Column{
	ascendName:           {Name: "Name", Required: true},
	ascendSize:           {Name: "Size(KB)", Required: true},
	ascendAllocated:      {Name: "Allocation Time(us)", Required: true},
	ascendReleased:       {Name: "Release Time(us)", Required: true},
	ascendReusable:       {Name: "Active Release Time(us)"},
	ascendTotalAtAlloc:   {Name: "Allocation Total Allocated(MB)"},
	ascendTotalAtRelease: {Name: "Release Total Allocated(MB)"},
	ascendPoolAtAlloc:    {Name: "Allocation Total Reserved(MB)"},
	ascendPoolAtRelease:  {Name: "Release Total Reserved(MB)"},
	ascendStream:         {Name: "Stream Ptr"},
	ascendDevice:         {Name: "Device Type"},
}

// ascendTotalsColumns are those of memory_record.csv, which lies beside it.
var ascendTotalsColumns = []table.Column{
	{Name: "Component", Required: true}, {Name: "Timestamp(us)", Required: true},
	{Name: "Total Allocated(MB)", Required: true}, {Name: "Total Reserved(MB)", Required: true},
}

// RefuseAscendTotals is the reader of a memory_record.csv.
func RefuseAscendTotals(*infile.File, *int) (*model.Header, model.Source, error) {
	return nil, nil, errors.New("it is the Ascend profiler's memory_record.csv, which has only totals and no blocks: give the operator_memory.csv beside it")
}

// ascendBlock is a row: a block with its allocation, its release, or both.
type ascendBlock struct {
	row      int64
	operator string
	size     units.Bytes
	stream   model.Stream
	// calls are the allocation and the release, as far as the profile has them.
	calls []ascendCall
	// reusable is when other streams had finished with the block, or 0.
	reusable units.Nanos
}

type ascendCall struct {
	ledger.Entry
	block    *ascendBlock
	hasTotal bool
	pool     units.Bytes
}

// ofCANN reports whether the block is in the pool of CANN's graph engine, which has totals of its own.
func (b *ascendBlock) ofCANN() bool { return strings.HasPrefix(b.operator, "cann::") }

// ReadAscendCSV reads an operator_memory.csv.
func ReadAscendCSV(in *infile.File, asked *int) (*model.Header, model.Source, error) {
	var notes input.Tally
	blocks, uses := map[int][]*ascendBlock{}, map[int]input.DeviceUse{}
	err := csvFile(in, ascendColumns)(func(rows *table.Reader) error {
		rows.Note = func(what string, row int64) { notes.Note(what, "row", row) }
		for rows.Next() {
			block := parseAscendBlock(rows)
			switch device, onNPU := parseAscendDevice(rows); {
			case rows.Cut() || rows.Unended() && rows.Fault() != nil:
				rows.Note(noteCutRow, rows.Row())
			case rows.Fault() != nil:
				return atRow(rows, rows.Fault())
			case !onNPU:
				rows.Note("Blocks in the host's memory were left out", rows.Row())
			case block.size == 0:
				rows.Note(noteZeroSize, rows.Row())
			case len(block.calls) == 0:
				rows.Note("Rows with neither an allocation time nor a release time were left out", rows.Row())
			default:
				blocks[device], uses[device] = append(blocks[device], block), ledger.Count(uses[device], block.calls[0].Kind)
			}
		}
		return rows.Err()
	})
	if err != nil {
		return nil, nil, err
	}
	if len(blocks) == 0 {
		return nil, nil, errors.New("this Ascend profile has no block on an NPU: record it with profile_memory=True")
	}
	header := &model.Header{Clock: model.HostClock, Warnings: notes.Warnings()}
	device, err := input.ChooseDevice(uses, asked, header)
	if err != nil {
		return nil, nil, err
	}
	return header, ascendTrace(blocks[device], header), nil
}

func parseAscendDevice(rows *table.Reader) (number int, onNPU bool) {
	kind, digits, numbered := strings.Cut(strings.ToUpper(rows.Text(ascendDevice)), ":")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	if kind != "CPU" && (kind != "NPU" && kind != "" || numbered && (err != nil || number < 0)) {
		rows.Reject(ascendDevice, "is not a device such as NPU:0")
	}
	return number, kind != "CPU"
}

func parseAscendBlock(rows *table.Reader) *ascendBlock {
	rows.RequireNumber(ascendSize)
	b := &ascendBlock{
		row: rows.Row(), operator: rows.Text(ascendName), size: ascendBytes(rows, ascendSize, units.KiB),
		stream: model.Stream(rows.Uint(ascendStream)), reusable: ascendTime(rows, ascendReusable),
	}
	add := func(kind ledger.Kind, time, total, pool int) {
		if !rows.Absent(time) {
			// The ledger pairs calls by address, and keeps the order of each thread's. The row stands for both.
			b.calls = append(b.calls, ascendCall{block: b, hasTotal: !rows.Absent(total), pool: ascendBytes(rows, pool, units.MiB), Entry: ledger.Entry{
				Kind: kind, Time: ascendTime(rows, time), Size: b.size, Held: b.size, Total: ascendBytes(rows, total, units.MiB),
				Address: units.Address(b.row), Thread: int32(b.row),
			}})
		}
	}
	add(ledger.Alloc, ascendAllocated, ascendTotalAtAlloc, ascendPoolAtAlloc)
	add(ledger.Free, ascendReleased, ascendTotalAtRelease, ascendPoolAtRelease)
	if len(b.calls) == 2 && b.calls[1].Time < b.calls[0].Time {
		rows.Reject(ascendReleased, "is before the allocation")
	}
	return b
}

func ascendBytes(rows *table.Reader, column int, unit units.Bytes) units.Bytes {
	size := math.Round(rows.Float(column) * float64(unit))
	if size < 0 || size > float64(1024*units.TiB) {
		rows.Reject(column, "is negative or too large")
		return 0
	}
	return units.Bytes(size)
}

func ascendTime(rows *table.Reader, column int) units.Nanos {
	if strings.Contains(rows.Text(column), "E+") {
		rows.Reject(column, "has lost the digits that order the rows, as in a spreadsheet: give the profiler's own file")
	}
	time := rows.Scaled(column, int64(units.Microsecond))
	if time < 0 {
		rows.Reject(column, "is negative")
	}
	return units.Nanos(time)
}
