package tomlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const document = `z = 0x10
A.b = 'x'
[[run]]
sizes = [
  1_000,
  [2.5e3],
]
[run.extra]
on = true
[[run]]
point = { y = 1979-05-27, "x y".z = "" }
`

func leaves(v *Value) (found []string) {
	if len(v.Items) == 0 {
		return []string{fmt.Sprintf("%d %s=%s", v.Line, v.Path(), v.Text)}
	}
	for _, item := range v.Items {
		found = append(found, leaves(item)...)
	}
	return found
}

func TestTreeKeepsOrderCaseAndLines(t *testing.T) {
	for _, text := range []string{document, "\ufeff" + strings.ReplaceAll(document, "\n", "\r\n"), strings.ReplaceAll(document, "\n", "\r")} {
		root, err := Parse("f.toml", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, []string{
			"1 z=16", "2 A.b=x", "5 run.sizes=1000", "6 run.sizes=2.5e3", "9 run.extra.on=true",
			"11 run.point.y=1979-05-27", "11 run.point.x y.z=",
		}, leaves(root))
		assert.Nil(t, root.Get("a").Get("b"))
		assert.Len(t, root.Get("z").List(), 1)
		assert.Equal(t, "f.toml:10", root.Get("run").List()[1].Place())
	}
}

func TestTypedValues(t *testing.T) {
	root, err := Parse("f.toml", []byte("million = 1e6\nhalf = 0.5\nsize = '1.5 KiB'\nspan = '2 ms'\nlist = []"))
	require.NoError(t, err)
	must := func(value any, err error) any {
		require.NoError(t, err)
		return value
	}
	fault := func(_ any, err error) error { return err }
	assert.EqualValues(t, 1_000_000, must(root.Get("million").Int()))
	assert.EqualValues(t, 1_000_000, must(root.Get("million").Bytes()))
	assert.EqualValues(t, 1536, must(root.Get("size").Bytes()))
	assert.EqualValues(t, 2_000_000, must(root.Get("span").Nanos()))
	assert.EqualError(t, fault(root.Get("half").Int()), "f.toml:2: half: expected a whole number, found 0.5")
	assert.EqualError(t, fault(root.Get("size").Bool()), `f.toml:3: size: expected true or false, found "1.5 KiB"`)
	assert.EqualError(t, fault(root.Get("list").Scalar()), "f.toml:5: list: expected text, found a list")
	assert.EqualError(t, root.Only("million", "halve"), `f.toml:2: unknown key "half": did you mean "halve"?`)
}

var badDocuments = map[string]string{
	"a =\u00a01":               "no-break space",
	"```toml\na = 1":           "Markdown fences",
	"a = 1\na = 2":             "f.toml:2: not valid TOML",
	"[t]\n[t]":                 "f.toml:2: not valid TOML",
	"a = 99999999999999999999": "f.toml:1: not valid TOML",
	"\n\na = [1,":              "f.toml:3: not valid TOML",
	"a = 8GiB":                 "go in quotes",
	"a = True":                 "(write true)",
	"a = 1,048,576":            "separators goes in quotes",
	"a = “x”":                  "straight quotes",
	`a = "C:\data\x.csv"`:      "single quotes",
	"a = \x1b[2J":              `a = \x1b[2J`,
	"\x00\x01\x02\xff\x00\x00": "f.toml",
}

func TestBadDocumentsAreRefusedWithPlaceAndCause(t *testing.T) {
	for text, want := range badDocuments {
		_, err := Parse("f.toml", []byte(text))
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "\x1b")
	}
}

// The builder's twin is the library's decoder.
func TestKeysAreRedefinedAsTheLibraryAllows(t *testing.T) {
	const key = `[ab](\.[ab]){0,2}`
	line := rapid.StringMatching(`\[` + key + `\]|\[\[` + key + `\]\]|` + key + `=(1|01|\[\]|\[\{a=1\}\]|\{` + key + `=1,` + key + `=\{\}\})`)
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(strings.Join(rapid.SliceOfN(line, 1, 4).Draw(t, "lines"), "\n"))
		_, err := Parse("f.toml", text)
		require.Equal(t, toml.Unmarshal(text, new(map[string]any)) == nil, err == nil, "%s\n%v", text, err)
	})
}

func TestBytesThatAreNotUTF8BecomeEscapes(t *testing.T) {
	root, err := Parse("f.toml", []byte("# 50 \xb5s\nname = 'é\ufffd?' # caf\xe9\nlist = [ # \x93\x94\n1]\n"+
		"'caf\xe9' = \"?\\\"\xe9?\xe8\"\n'caf\xe8' = '\xb5'"))
	require.NoError(t, err)
	assert.Equal(t, []string{"2 name=é\ufffd?", "4 list=1", `5 caf\xe9=?"\xe9?\xe8`, `6 caf\xe8=\xb5`}, leaves(root))

	for _, text := range []string{"\ncaf\xe9 = 1", "\na = \x93x\x94"} {
		_, err := Parse("f.toml", []byte(text))
		require.ErrorContains(t, err, "f.toml:2: ", text)
		assert.ErrorContains(t, err, "UTF-8", text)
	}
}

func TestUngrouped(t *testing.T) {
	for text, want := range map[string]string{
		"1,024": "1024", "1,048,576 B": "1048576B", "1,024.5 KiB": "1024.5KiB", "16,32,128": "16,32,128", "1,5": "1,5", "a,b": "a,b", "0x10": "0x10",
	} {
		got, err := (&Value{Text: text}).Ungrouped()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := (&Value{Text: "1,008 GB/s"}).Ungrouped()
	assert.ErrorContains(t, err, "ambiguous")
}

func TestHugeDocumentsAreRefused(t *testing.T) {
	for want, text := range map[string]string{
		"larger than 1 MiB": strings.Repeat("#", 2<<20),
		"f.toml:1":          "a = " + strings.Repeat("[", 400_000) + strings.Repeat("]", 400_000),
	} {
		_, err := Parse("f.toml", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(document)
	for text := range badDocuments {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := Parse("f.toml", []byte(text))
		if err != nil {
			require.ErrorContains(t, err, "f.toml")
			return
		}
		for _, leaf := range leaves(root) {
			require.False(t, strings.HasPrefix(leaf, "0 "), "every value has a line")
		}
	})
}
