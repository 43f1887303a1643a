package tables

import (
	"strconv"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/table"
)

// blockID is an id in the event table. Most files number their blocks, so plain digits are kept as
// a number, which needs no allocation; text is then empty.
type blockID struct {
	number int64
	text   string
}

func parseBlockID(text string) blockID {
	if number, ok := table.ParseIndex(text); ok {
		return blockID{number: number}
	}
	return blockID{text: text}
}

func (id blockID) String() string {
	if id.text != "" {
		return id.text
	}
	return strconv.FormatInt(id.number, 10)
}

// idIndex finds the entries of live ids. Small numbers index a table, which is several times as
// fast as a map and serves all of a Parquet file that we wrote.
type idIndex struct {
	// small holds 1 + the entry, or 0.
	small   []int32
	numbers map[int64]int32
	texts   map[string]int32
}

const smallIDs = 1 << 22

func newIDIndex() idIndex { return idIndex{numbers: map[int64]int32{}, texts: map[string]int32{}} }

func (x *idIndex) find(id blockID) (entry int32, live bool) {
	switch {
	case id.text != "":
		entry, live = x.texts[id.text]
	case id.number >= smallIDs:
		entry, live = x.numbers[id.number]
	case id.number < int64(len(x.small)):
		entry = x.small[id.number] - 1
		live = entry >= 0
	}
	return entry, live
}

func (x *idIndex) put(id blockID, entry int32) {
	switch {
	case id.text != "":
		x.texts[id.text] = entry
	case id.number >= smallIDs:
		x.numbers[id.number] = entry
	default:
		*slots.At(&x.small, int32(id.number)) = entry + 1
	}
}

func (x *idIndex) remove(id blockID) {
	switch {
	case id.text != "":
		delete(x.texts, id.text)
	case id.number >= smallIDs:
		delete(x.numbers, id.number)
	default:
		x.small[id.number] = 0
	}
}
