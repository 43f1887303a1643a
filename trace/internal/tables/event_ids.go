package tables

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/trace/model"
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

// idIndex finds the slots of live ids. Small numbers index a table, which is several times as
// fast as a map and serves all of a Parquet file that we wrote.
type idIndex struct {
	small   []model.Slot
	numbers map[int64]model.Slot
	texts   map[string]model.Slot
}

const (
	smallIDs = 1 << 22
	// notLive stands in the table for an id that has no block.
	notLive model.Slot = -2
)

func newIDIndex() idIndex {
	return idIndex{numbers: map[int64]model.Slot{}, texts: map[string]model.Slot{}}
}

func (x *idIndex) find(id blockID) (slot model.Slot, live bool) {
	switch {
	case id.text != "":
		slot, live = x.texts[id.text]
	case id.number >= smallIDs:
		slot, live = x.numbers[id.number]
	case id.number < int64(len(x.small)):
		slot = x.small[id.number]
		live = slot != notLive
	}
	return slot, live
}

func (x *idIndex) put(id blockID, slot model.Slot) {
	switch {
	case id.text != "":
		x.texts[id.text] = slot
	case id.number >= smallIDs:
		x.numbers[id.number] = slot
	default:
		if id.number >= int64(len(x.small)) {
			// The ids to come are often the next ones up, so it makes room for them too.
			x.small = append(x.small, slices.Repeat([]model.Slot{notLive}, int(min(id.number+1024, smallIDs))-len(x.small))...)
		}
		x.small[id.number] = slot
	}
}

func (x *idIndex) remove(id blockID) {
	switch {
	case id.text != "":
		delete(x.texts, id.text)
	case id.number >= smallIDs:
		delete(x.numbers, id.number)
	default:
		x.small[id.number] = notLive
	}
}

// keepBytes reads a JSON string without replacing the bytes that are not UTF-8, which ids may have.
var keepBytes = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.WithUnmarshalers(json.UnmarshalFunc(
	func(quoted []byte, id *string) error {
		if quoted[0] != '"' || slices.Contains(quoted, '\\') {
			return json.Unmarshal(quoted, id)
		}
		*id = string(quoted[1 : len(quoted)-1])
		return nil
	})))

// splitBuffers reads ids that are separated by spaces, commas or semicolons, or that form a JSON array.
func splitBuffers(cell string) ([]string, error) {
	if strings.HasPrefix(cell, `["`) {
		var ids []string
		if err := json.Unmarshal([]byte(cell), &ids, keepBytes); err != nil {
			return nil, fmt.Errorf("buffers %.60q is not a JSON array of texts", cell)
		}
		return ids, nil
	}
	if list, ok := strings.CutPrefix(cell, "["); ok {
		if list, ok = strings.CutSuffix(list, "]"); !ok {
			return nil, errors.New("the list of buffers lacks its closing bracket")
		}
		cell = strings.ReplaceAll(list, "'", "")
	}
	return strings.FieldsFunc(cell, separatesBuffers), nil
}

func separatesBuffers(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }

// joinBuffers is the inverse of splitBuffers.
func joinBuffers(ids []string, asArray bool) string {
	awkward := func(id string) bool { return id[0] == '[' || strings.ContainsFunc(id, separatesBuffers) }
	if !asArray && !slices.ContainsFunc(ids, awkward) {
		return strings.Join(ids, " ")
	}
	array, _ := json.Marshal(ids, jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true)) // Valid UTF-8 always marshals.
	return string(array)
}

// pairing gives each live block a slot, under the key that the file knows it by, such as its
// address. Slots count from 0, so a reader begins with the starting blocks, in order. The zero
// value is ready.
type pairing[K comparable] struct {
	live  map[K]model.Slot
	slots slots.Pool[model.Slot]
}

// begin gives a new block its slot. If the key is still live, it returns that block's slot and false.
func (p *pairing[K]) begin(key K) (model.Slot, bool) {
	if slot, live := p.live[key]; live {
		return slot, false
	}
	if p.live == nil {
		p.live = map[K]model.Slot{}
	}
	slot := p.slots.Take()
	p.live[key] = slot
	return slot, true
}

// end returns the slot of a live block and makes both key and slot available again.
func (p *pairing[K]) end(key K) (model.Slot, bool) {
	slot, live := p.live[key]
	if live {
		delete(p.live, key)
		p.slots.Give(slot)
	}
	return slot, live
}

// vacant returns a slot for a failed request, which holds it for that one event.
func (p *pairing[K]) vacant() model.Slot {
	slot := p.slots.Take()
	p.slots.Give(slot)
	return slot
}
