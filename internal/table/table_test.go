package table

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

var testColumns = []Column{{Name: "block_id", Required: true}, {Name: "size", Aliases: []string{"length"}, Required: true}}

type sizedBlock struct {
	id   string
	size units.Bytes
}

func readBlocks(text string) (blocks []sizedBlock, notes []string, err error) {
	rows, err := NewCSV(iotest.HalfReader(strings.NewReader(text)), testColumns)
	if err != nil {
		return nil, nil, err
	}
	rows.Note = func(what string, _ int64) { notes = append(notes, what) }
	for rows.Next() {
		if blocks = append(blocks, sizedBlock{rows.Text(0), rows.Size(1)}); rows.Fault() != nil {
			return nil, nil, rows.Fault()
		}
	}
	return blocks, notes, rows.Err()
}

func TestByteOrderMarksChooseTheEncoding(t *testing.T) {
	for _, charset := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved, err := charset.NewEncoder().String("block_id,size\ncafé,1\n")
		require.NoError(t, err)
		blocks, _, err := readBlocks(saved)
		require.NoError(t, err)
		assert.Equal(t, []sizedBlock{{"café", 1}}, blocks)
	}
}

func TestCodePagesKeepTheirBytes(t *testing.T) {
	saved, err := charmap.Windows1252.NewEncoder().String("Block\u00a0ID;size\ncafé;1\u00a0024\ncafè;2’048\n")
	require.NoError(t, err)
	blocks, _, err := readBlocks(saved)
	require.NoError(t, err)
	assert.Equal(t, []sizedBlock{{"caf\xe9", 1024}, {"caf\xe8", 2048}}, blocks)
}

func TestOtherWideEncodingsAreRefused(t *testing.T) {
	for _, charset := range []encoding.Encoding{
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	} {
		saved, err := charset.NewEncoder().String("block_id,size\na,1\n")
		require.NoError(t, err)
		_, _, err = readBlocks(saved)
		require.ErrorContains(t, err, "no row names the columns")
		_, err = plaintext.Text([]byte(saved))
		require.ErrorContains(t, err, "save it as UTF-8")
	}
}

func TestLayouts(t *testing.T) {
	for _, text := range []string{
		"block_id,size\r\na,1024\r\nb c,2",
		"block_id,size\ra,1024\rb c,2\r",
		"sep=;\nblock_id;size\na;1024\nb c;2\n;\n;\n",
		"Block sizes, by size\nExported,today\n\n Block ID \t LENGTH\na\t1024\n  \nb c\t2\n",
		"\"size\", \"block_id\"\n\"1,024\", \"a\"\n\" 2 \", \"b c\" \n",
		"```csv\nblock_id,size,\na,1024,\n# a comment, with, commas, in it\nb c,2,\n```\n",
		"block_id,size\na,1024,\nb c,2,\n\x1a",
		"notes|size|block_id|length\nx|1024|a|7\n|2|b c|7\n",
	} {
		blocks, notes, err := readBlocks(text)
		require.NoError(t, err, text)
		assert.Equal(t, []sizedBlock{{"a", 1024}, {"b c", 2}}, blocks, text)
		assert.Empty(t, notes)
	}
}

func TestUnquotedThousandsAreNotMisread(t *testing.T) {
	for _, rows := range []string{"a,1,048,576,", "a,1,024,", "a,5,\nb,1,500,"} {
		_, _, err := readBlocks("block_id,size,stream\n" + rows + "\n")
		require.ErrorContains(t, err, "put quotes around a number", rows)
	}
}

func TestNumbers(t *testing.T) {
	for _, c := range []struct {
		delimiter, cells string
		want             units.Bytes
		note, fault      string
	}{
		{delimiter: ",", cells: "1,048,576", want: 1 << 20},
		{delimiter: ",", cells: "10,48,576", want: 1 << 20},
		{delimiter: ",", cells: "1,048,576.00", want: 1 << 20},
		{delimiter: ",", cells: "1.048.576", want: 1 << 20},
		{delimiter: ",", cells: "1\u202f048\u00a0576", want: 1 << 20},
		{delimiter: ",", cells: "1'048_576", want: 1 << 20},
		{delimiter: ",", cells: "0x100000", want: 1 << 20},
		{delimiter: ",", cells: "1.048576E+06", want: 1 << 20},
		{delimiter: ",", cells: "1,024 KiB", want: 1 << 20},
		{delimiter: ",", cells: "512.000", want: 512},
		{delimiter: ",", cells: "1.0e6", want: 1e6},
		{delimiter: ",", cells: "1e+06", want: 1e6},
		{delimiter: ",", cells: "1.5 GB", want: 1.5e9},
		{delimiter: ",", cells: "9007199254740993.0", want: 9007199254740993},
		{delimiter: ",", cells: "1.16E+10", want: 1.16e10, note: "lost digits"},
		{delimiter: ",", cells: "1.024", fault: "not a whole number"},
		{delimiter: ",", cells: "1,02,4", fault: "not a number"},
		{delimiter: ",", cells: "12 34", fault: "not a number"},
		{delimiter: ",", cells: "1e999", fault: "overflows"},
		{delimiter: ",", cells: "9223372036854775808", fault: "overflows"},
		{delimiter: ",", cells: "−1 KiB", fault: "negative"},
		{delimiter: ",", cells: "3 furlongs", fault: "unknown unit"},
		{delimiter: ";", cells: "1.048.576,0", want: 1 << 20},
		{delimiter: ";", cells: "1,5 KiB", want: 1536},
		{delimiter: ";", cells: "0,125 KiB", want: 128},
		{delimiter: ";", cells: "1,16E+10", want: 1.16e10, note: "lost digits"},
		{delimiter: ";", cells: "1,024", want: 1024, note: "separating thousands"},
		{delimiter: ";", cells: "1.024", want: 1024, note: "separating thousands"},
		{delimiter: ";", cells: "1.000", fault: "ambiguous"},
		{delimiter: ";", cells: "1,024 MiB", fault: "ambiguous"},
		{delimiter: ";", cells: "1.048.576|1.000", want: 1000},
		{delimiter: ";", cells: "2,0|1,500 KiB", want: 1536},
		{delimiter: "\t", cells: "1,048,576|1,000", want: 1000},
	} {
		text := "block_id" + c.delimiter + "size\n"
		for cell := range strings.SplitSeq(c.cells, "|") {
			text += "a" + c.delimiter + `"` + cell + "\"\n"
		}
		blocks, notes, err := readBlocks(text)
		if c.fault != "" {
			require.ErrorContains(t, err, c.fault, c.cells)
			continue
		}
		require.NoError(t, err, c.cells)
		assert.Equal(t, c.want, blocks[len(blocks)-1].size, c.cells)
		assert.Equal(t, c.note == "", notes == nil, c.cells)
		assert.Contains(t, strings.Join(notes, ""), c.note)
	}
}

func TestEscapeSurvivesReading(t *testing.T) {
	for text, want := range map[string]string{"=1+1": "'=1+1", "@x": "'@x", "'-a": "''-a", "'a": "'a", "a=": "a="} {
		assert.Equal(t, want, Escape(text))
		assert.Equal(t, text, unescape(want))
	}
}

func TestEndlessRowIsRefused(t *testing.T) {
	_, _, err := readBlocks("block_id,size\n\"" + strings.Repeat("x", maxRowLength))
	require.ErrorContains(t, err, "row 2: the row is longer")
}

// The scanner's twin is encoding/csv. A tiny buffer puts its end at every place in a row.
func TestScannerReadsWhatEncodingCSVWrites(t *testing.T) {
	cell := rapid.StringMatching(`([a",]([a", \n]{0,4}[a",])?)?`)
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 4), 1, 6).Draw(t, "rows")
		var text strings.Builder
		writer := csv.NewWriter(&text)
		writer.UseCRLF = rapid.Bool().Draw(t, "crlf")
		require.NoError(t, writer.WriteAll(want))

		rows := newScanner(strings.NewReader(text.String()), ',')
		rows.buffer = make([]byte, rapid.IntRange(1, 9).Draw(t, "buffer"))
		for _, row := range want {
			require.NoError(t, rows.scan())
			var got []string
			for _, cell := range rows.cells {
				got = append(got, strings.ReplaceAll(string(cell), "\r\n", "\n"))
			}
			require.Equal(t, row, got)
		}
		require.ErrorIs(t, rows.scan(), io.EOF)
	})
}

// BenchmarkSplit shows why the scanner is kept: encoding/csv, at its fastest, splits the same rows.
func BenchmarkSplit(b *testing.B) {
	var text strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&text, "alloc,%d,%d,0,%d\nfree,%[1]d,,0,%[3]d\n", i, i*7919%(1<<22), i*1000)
	}
	b.Run("scanner", func(b *testing.B) {
		for b.Loop() {
			for rows := newScanner(strings.NewReader(text.String()), ','); rows.scan() == nil; {
			}
		}
	})
	b.Run("encoding-csv", func(b *testing.B) {
		for b.Loop() {
			rows := csv.NewReader(strings.NewReader(text.String()))
			rows.ReuseRecord, rows.FieldsPerRecord = true, -1
			for _, err := rows.Read(); err == nil; _, err = rows.Read() {
			}
		}
	})
}

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"1,048,576.0", "1.024", "-1,5e3 KiB", "0x10", ".5GB", "1 000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, assumption, err := new(numbers).whole(text, exactly)
		if plain, _, decimalErr := new(numbers).decimal(text); err == nil && decimalErr == nil && assumption == "" {
			float, err := strconv.ParseFloat(plain, 64)
			require.NoError(t, err)
			require.InDelta(t, float, float64(whole), 1e-15*max(float, -float))
		}
	})
}
