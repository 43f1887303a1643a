package pickle

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/trace/internal/snapshot/pickletest"
)

// keeper folds nothing.
type keeper struct{}

func (keeper) FoldDict(*Document, []Value) (Value, error) { return 0, nil }
func (keeper) FoldList(*Document, []Value) Value          { return 0 }

func limitsFor(data []byte) Options {
	return Options{Size: int64(len(data)), Limits: infile.Limits{Nesting: 20, PickleMemo: 1 << 20, Expansion: 100}, Folder: keeper{}}
}

func decode(data string) (*Document, error) {
	doc, _, err := Decode(strings.NewReader(data), limitsFor([]byte(data)))
	return doc, err
}

// plain turns a value into Go's own types.
func plain(d *Document, v Value) any {
	switch v.Kind() {
	case Bool:
		return v.True()
	case Int:
		if n, ok := d.Int(v); ok {
			return int(n)
		}
		n, _ := d.Bits(v)
		return n
	case Float:
		x, _ := d.Float(v)
		return x
	case String:
		return d.Text(v)
	case List, Dict:
		list, dict := []any{}, map[string]any{}
		for _, item := range d.containers.At(v.payload()).items {
			list = append(list, plain(d, item))
		}
		if v.Kind() == List {
			return list
		}
		for i := 0; i < len(list); i += 2 {
			key, _ := list[i].(string)
			dict[key] = list[i+1]
		}
		return dict
	}
	return nil
}

// sample returns a file that CPython's pickle.dumps wrote.
func sample(tb testing.TB, protocol int) []byte {
	data, err := os.ReadFile(fmt.Sprintf("testdata/protocol%d.pickle", protocol))
	require.NoError(tb, err)
	return data
}

func counting(n int) []any {
	list := make([]any, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func TestReadsWhatPythonWrites(t *testing.T) {
	shared := []any{map[string]any{"a": 1}}
	want := map[string]any{
		"ints": []any{
			0, 255, 256, 65535, 65536, -1, 1 << 31, -1<<31 - 1, 1 << 59, -1<<59 - 1, math.MaxInt64, math.MinInt64, uint64(math.MaxUint64),
		},
		"float": 0.6, "flags": []any{true, false, nil}, "text": []any{"", "µ", strings.Repeat("x", 300)},
		"tuples": []any{[]any{}, []any{1}, []any{1, 2, 3, 4}}, "shared": []any{shared, shared}, "again": shared, "long": counting(1001),
	}
	for protocol := 2; protocol <= 5; protocol++ {
		data := sample(t, protocol)
		assert.True(t, Detect(data))
		// A byte at a time keeps the fast path from running.
		for _, source := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(bytes.NewReader(data))} {
			doc, end, err := Decode(source, limitsFor(data))
			require.NoError(t, err)
			assert.Equal(t, want, plain(doc, doc.Root), "protocol %d", protocol)
			assert.EqualValues(t, len(data), end)
		}
	}
}

func TestVeryLongListKeepsItsOrder(t *testing.T) {
	const batches, batch = 150, 1000
	data := []byte("\x80\x04]")
	for i := range batches * batch {
		if i%batch == 0 {
			data = append(data, '(')
		}
		if data = append(data, 'J', byte(i), byte(i>>8), byte(i>>16), 0); i%batch == batch-1 {
			data = append(data, 'e')
		}
	}
	doc, err := decode(string(data) + ".")
	require.NoError(t, err)
	assert.Equal(t, counting(batches*batch), plain(doc, doc.Root))
}

func TestEveryCutIsAnError(t *testing.T) {
	for _, protocol := range []int{2, 4} {
		data := string(sample(t, protocol))
		for length := 0; length < len(data); length += 7 {
			_, err := decode(data[:length])
			require.ErrorContains(t, err, "cut off", "protocol %d, %d bytes", protocol, length)
		}
	}
}

var refusals = []struct{ data, want string }{
	{"\x80\x02cos\nsystem\n.", `byte 2: opcode GLOBAL names a class or calls code ("os.system")`},
	{"\x80\x04\x8c\x02os\x8c\x06system\x93.", `byte 14: opcode STACK_GLOBAL names a class or calls code ("os.system")`},
	{"\x80\x02N)R.", "byte 4: opcode REDUCE"},
	{"\x80\x02NQ.", "opcode BINPERSID"},
	{"\x80\x02I1\n.", "opcode INT is not part of plain data"},
	{"\x80\x06N.", "protocol 6"},
	{"\x80\x04\xff", "0xff is not a pickle opcode"},
	{"\x80\x04\x95\xff\xff\xff\xff\xff\xff\xff\xffN.", "should follow"},
	{"\x80\x04X\xff\xff\xff\x7fa.", "should follow"},
	{"\x80\x04\x8a\x09\x00\x00\x00\x00\x00\x00\x00\x00\x01.", "does not fit 64 bits"},
	{"\x80\x04h\x05.", "memo entry 5, which was never set"},
	{"\x80\x02Nr\xff\xff\xff\xff.", "far beyond"},
	{"\x80\x04]\x94h\x00a.", "contains itself"},
	{"\x80\x04}\x94(Nh\x00u.", "contains itself"},
	{"\x80\x04]\x94\x94.", "remembered twice"},
	{"\x80\x04NNa.", "something other than a list"},
	{"\x80\x04}(Nu.", "lacks the values"},
	{"\x80\x04e.", "lacks the values"},
	{"\x80\x04N(\x85.", "lacks the values"},
	{"\x80\x04NN.", "ends with 2 values"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		_, err := decode(c.data)
		assert.ErrorContains(t, err, c.want, "%q", c.data)
	}
}

func TestLimits(t *testing.T) {
	doubling := "\x80\x04N\x94"
	for i := range 19 {
		doubling += fmt.Sprintf("h%c\x86\x94", i)
	}
	for name, c := range map[string]struct {
		data string
		want string
	}{
		"nesting":   {"\x80\x04N" + strings.Repeat("\x85", 21) + ".", "Limits.Nesting"},
		"unclosed":  {"\x80\x04" + strings.Repeat("]", 22_000), "Limits.Nesting"},
		"expansion": {doubling + ".", "Limits.Expansion"},
		"memo":      {"\x80\x04N" + strings.Repeat("\x94", 1<<20+1) + ".", "Limits.PickleMemo"},
		"stack":     {"\x80\x04" + strings.Repeat("K\x00", 1<<18) + ".", "Limits.PickleMemo"},
		"marks":     {"\x80\x04" + strings.Repeat("(", 1<<18) + ".", "Limits.PickleMemo"},
		"items":     {"\x80\x04]" + strings.Repeat("Na", 1<<20) + ".", "Limits.PickleMemo"},
	} {
		_, err := decode(c.data)
		assert.ErrorContains(t, err, c.want, name)
	}
}

// summer folds {"n": number} into the number, and a list of such into their sum.
type summer struct{}

func (summer) FoldDict(d *Document, pairs []Value) (Value, error) {
	if len(pairs) != 2 || pairs[0].Word() != 0 {
		return 0, nil
	}
	n, _ := d.Int(pairs[1])
	return Fold(1, int(n)), nil
}

func (summer) FoldList(_ *Document, items []Value) Value {
	sum := 0
	for _, item := range items {
		n, _ := item.Unfold(1)
		sum += n
	}
	return Fold(2, sum)
}

func TestFoldedValuesAreNotKept(t *testing.T) {
	data := pickletest.Encode(pickletest.Dict{"all": pickletest.List{pickletest.Dict{"n": 3}, pickletest.Dict{"n": 4}}}, 2)
	opts := limitsFor(data)
	opts.Words, opts.Folder = []string{"n"}, summer{}
	doc, _, err := Decode(bytes.NewReader(data), opts)
	require.NoError(t, err)
	sum, ok := doc.Get(doc.Root, "all").Unfold(2)
	assert.True(t, ok)
	assert.Equal(t, 7, sum)
	assert.Equal(t, 1, doc.containers.Len())
}

// FuzzDecode also holds the fast path against the general one.
func FuzzDecode(f *testing.F) {
	f.Add(pickletest.Encode(pickletest.Dict{"a": pickletest.List{1, "a", 0.5, pickletest.Tuple{nil, true}}}, 4))
	for _, c := range refusals {
		f.Add([]byte(c.data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fast, _, fastErr := Decode(bytes.NewReader(data), limitsFor(data))
		slow, _, slowErr := Decode(iotest.OneByteReader(bytes.NewReader(data)), limitsFor(data))
		require.Equal(t, fastErr == nil, slowErr == nil)
		if fastErr == nil {
			assert.Equal(t, fmt.Sprint(plain(slow, slow.Root)), fmt.Sprint(plain(fast, fast.Root)))
		}
	})
}
