package pickle

import (
	"errors"
	"fmt"
	"slices"
)

// A pickle remembers a container before it fills it, so the memo must follow it as it grows. It
// stays open until it goes into another container or is fetched from the memo. After that, only
// data that contains itself would add to it, and such data is refused.
type openContainer struct {
	kind Kind
	// earlier holds the full pieces of a very long container, and items what follows them.
	earlier [][]Value
	items   []Value
	shape
	memoIndex int // or -1
}

var (
	errUnderflow = errors.New("an opcode lacks the values that it works on: the file is damaged")
	errCyclic    = errors.New("a container contains itself or changes after use, which plain data never does")
)

// popMark returns the length of the stack at the last MARK, or -1.
func (d *decoder) popMark() int {
	if len(d.marks) == 0 {
		return -1
	}
	mark := d.floor()
	d.marks = d.marks[:len(d.marks)-1]
	return mark
}

// floor returns the length of the part of the stack that a MARK hides.
func (d *decoder) floor() int {
	if len(d.marks) == 0 {
		return 0
	}
	return d.marks[len(d.marks)-1]
}

func (d *decoder) begin(kind Kind) (err error) {
	// No container can be a key, so one that is pushed on a dict shows that the dict is complete.
	// PyTorch's C++ writer leaves all the entries of a history on the stack at once.
	if top := len(d.stack) - 1; top >= d.floor() && d.stack[top].tag() == unfinished && d.open[d.stack[top].payload()].kind == Dict {
		if d.stack[top], err = d.finish(d.stack[top]); err != nil {
			return err
		}
	}
	// Depth shows only as containers close. But Python adds at most 1000 items at a time, so more
	// open containers than that for each level allowed must lie too deep.
	const batch = 1000
	if (len(d.open)-len(d.idle))/batch > d.opts.Limits.Nesting {
		return d.opts.Limits.TooDeep("it nests deeper than")
	}
	d.stack = append(d.stack, d.newContainer(kind))
	return nil
}

func (d *decoder) newContainer(kind Kind) Value {
	const cost = 32
	if len(d.idle) == 0 {
		d.idle, d.open = append(d.idle, len(d.open)), append(d.open, openContainer{})
		d.room -= cost
	}
	index := d.idle[len(d.idle)-1]
	d.idle = d.idle[:len(d.idle)-1]
	c := &d.open[index]
	c.kind, c.items, c.shape, c.memoIndex = kind, c.items[:0], shape{depth: 1}, -1
	return makeValue(unfinished, index)
}

// extend moves the stack's values from first on into the container below them.
func (d *decoder) extend(kind Kind, first int) error {
	if first <= d.floor() || kind == Dict && (len(d.stack)-first)%2 != 0 {
		return errUnderflow
	}
	target := d.stack[first-1]
	if target.tag() == kind || target.tag() == Folded {
		return errCyclic
	}
	if target.tag() != unfinished || d.open[target.payload()].kind != kind {
		return fmt.Errorf("items are added to something other than %v: the file is damaged", kind)
	}
	return d.move(&d.open[target.payload()], first)
}

// tuple replaces the stack's values from first on with a list of them.
func (d *decoder) tuple(first int) error {
	if first < d.floor() {
		return errUnderflow
	}
	v := d.newContainer(List)
	if err := d.move(&d.open[v.payload()], first); err != nil {
		return err
	}
	v, err := d.finish(v)
	d.stack = append(d.stack, v)
	return err
}

func (d *decoder) move(c *openContainer, first int) (err error) {
	items := d.stack[first:]
	for i, v := range items {
		if v.tag() == unfinished {
			if v, err = d.finish(v); err != nil {
				return err
			}
			items[i] = v
		}
		if v.tag() == List || v.tag() == Dict {
			inner := d.containers.At(v.payload())
			c.depth = max(c.depth, inner.depth+1)
			if c.expanded += inner.expanded; c.expanded > d.maxExpanded {
				return d.opts.Limits.TooExpansive("its references expand to more items for each byte than")
			}
		}
	}
	if c.depth > d.opts.Limits.Nesting {
		return d.opts.Limits.TooDeep("it nests deeper than")
	}
	// Growing a slice of millions again and again would leave several times its size as garbage.
	const pieceLength = 1 << 16
	if len(c.items) >= pieceLength/2 && len(c.items)+len(items) > cap(c.items) {
		c.earlier, c.items = append(c.earlier, c.items), make([]Value, 0, pieceLength)
		d.room -= 2 * pieceLength // It is copied once more, at the end.
	}
	c.expanded += int64(len(items))
	before := cap(c.items)
	c.items, d.stack = append(c.items, items...), d.stack[:first]
	d.room -= cap(c.items) - before
	return nil
}

// finish closes a container and returns its final value. Any other value is returned as it is.
func (d *decoder) finish(v Value) (Value, error) {
	if v.tag() != unfinished {
		return v, nil
	}
	c := &d.open[v.payload()]
	if c.earlier != nil {
		c.earlier, c.items = nil, slices.Concat(append(c.earlier, c.items)...)
	}
	final, err := d.fold(c)
	if err != nil {
		return 0, err
	}
	if final == 0 {
		final = d.keep(c)
	}
	if c.memoIndex >= 0 && *d.memo.At(c.memoIndex) == v {
		*d.memo.At(c.memoIndex) = final
	}
	d.idle = append(d.idle, v.payload())
	return final, nil
}

func (d *decoder) fold(c *openContainer) (Value, error) {
	if c.kind == Dict {
		return d.opts.Folder.FoldDict(d.Document, c.items)
	}
	return d.opts.Folder.FoldList(d.Document, c.items), nil
}

func (d *decoder) keep(c *openContainer) Value {
	const overhead, long = 5, 1024
	items := c.items
	if len(items) < long {
		items = slices.Clone(items)
		d.room -= len(items)
	} else {
		c.items = nil
	}
	d.room -= overhead
	*d.containers.Add() = container{items: items, shape: c.shape}
	return makeValue(c.kind, d.containers.Len()-1)
}

func (d *decoder) useMemo(op byte) error {
	index, err := d.in.number(width(op))
	if err != nil {
		return err
	}
	if op == opBinPut || op == opLongBinPut {
		return d.remember(index)
	}
	if index >= uint64(d.memo.Len()) || *d.memo.At(int(index)) == 0 {
		return fmt.Errorf("it refers to memo entry %d, which was never set: the file is damaged", index)
	}
	v := *d.memo.At(int(index))
	if v.tag() == unfinished {
		if v, err = d.finishOnStack(v); err != nil {
			return err
		}
	}
	d.stack = append(d.stack, v)
	return nil
}

// finishOnStack closes a container that is fetched from the memo while it waits, beside its
// siblings, for their common parent.
func (d *decoder) finishOnStack(v Value) (Value, error) {
	place := len(d.stack) - 1
	for ; d.stack[place] != v; place-- {
		d.room-- // The search costs time, which must be bounded like memory.
	}
	final, err := d.finish(v)
	d.stack[place] = final
	return final, err
}

func (d *decoder) remember(index uint64) error {
	if len(d.stack) <= d.floor() {
		return errUnderflow
	}
	// Writers count up from 0 or 1, so a far index is damage.
	const gap = 1 << 16
	if index > uint64(d.memo.Len()+gap) {
		return fmt.Errorf("memo index %d lies far beyond the %d in use: the file is damaged", index, d.memo.Len())
	}
	for uint64(d.memo.Len()) <= index {
		d.memo.Add()
		d.room--
	}
	v := d.stack[len(d.stack)-1]
	if v.tag() == unfinished {
		c := &d.open[v.payload()]
		if c.memoIndex >= 0 {
			return errors.New("a container is remembered twice: the file is damaged")
		}
		c.memoIndex = int(index)
	}
	*d.memo.At(int(index)) = v
	return nil
}
