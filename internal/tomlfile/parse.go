// Package tomlfile reads TOML into a tree that keeps the order, the spelling and the line of every
// key, so that a reader can be strict and can say where a fault is.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

// MaxSize is far above any file that a person writes; it stops a trace given by mistake.
const MaxSize = units.MiB

// Parse returns the top-level table of a document of up to MaxSize. Errors call the document name.
func Parse(name string, data []byte) (*Value, error) { return ParseUpTo(name, data, MaxSize) }

// ParseUpTo is Parse with another limit on the size.
func ParseUpTo(name string, data []byte, limit units.Bytes) (*Value, error) {
	if units.Bytes(len(data)) > limit {
		return nil, fmt.Errorf("%s: it is larger than %v, so it is not a TOML file of settings", name, limit)
	}
	data, err := plaintext.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	b := builder{root: &Value{Kind: Table, Line: 1, Text: strings.ToValidUTF8(string(data), "\ufffd"), file: name}}
	if !bytes.ContainsRune(data, '\n') {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return b.build(data)
}

// builder makes the tree. The library's parser checks the syntax; its decoder, which would check
// that no key is defined twice, keeps neither order nor lines, so the builder checks that itself.
type builder struct {
	root *Value
	// text is the document, and parsed the same with a stand-in for each byte that is not UTF-8.
	text   string
	parsed []byte
	starts []int // the offset of each line
}

// origin is what defined a value, which decides what may add to it later.
type origin uint8

const (
	// implied is a table that a longer header has passed through, as [a.b] does through a.
	implied origin = iota
	byHeader
	byArrayHeader
	byDottedKey
	// byAssignment is the right side of an =, to which nothing can be added.
	byAssignment
)

func (b *builder) syntaxError(line int, cause string) error {
	text, _, _ := strings.Cut(b.text[b.starts[line-1]:], "\n")
	text = strings.TrimSpace(text)
	return fmt.Errorf("%s:%d: not valid TOML: %s%s\n    %s", b.root.file, line, printable(cause), syntaxHint(text), printable(text))
}

var bareGroups = regexp.MustCompile(`^\d{1,3}([,. ']\d{3})+\s*(#|$)`)

// syntaxHint names the slips that people make most.
func syntaxHint(line string) string {
	_, value, found := strings.Cut(line, "=")
	value = strings.TrimSpace(value)
	switch code, _, _ := strings.Cut(line, "#"); {
	case !utf8.ValidString(code):
		return " (save the file as UTF-8)"
	case strings.ContainsAny(line, "“”‘’"):
		return ` (use straight quotes: ")`
	case strings.ContainsRune(line, '\u00a0'):
		return " (it has a no-break space: type a plain one)"
	case strings.HasPrefix(line, "```"):
		return " (leave out the Markdown fences)"
	case strings.Contains(value, `\`) && strings.Contains(value, `"`):
		return ` (write a path with / or in 'single quotes')`
	case value == "True" || value == "False":
		return " (write " + strings.ToLower(value) + ")"
	case bareGroups.MatchString(value):
		return ` (a number with separators goes in quotes: "1,048,576")`
	case found && !strings.ContainsAny(value, `"'{`) && strings.ContainsAny(strings.ToLower(value), "abcdghijklmnopqsvwxyz"):
		return ` (text, and a number with a unit, go in quotes: "8GiB")`
	}
	return ""
}

// printable shortens a piece of the file and keeps its control characters off the terminal.
func printable(text string) string {
	const longest = 160
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "…"
	}
	return plaintext.Line(text)
}

func (b *builder) build(data []byte) (*Value, error) {
	b.text, b.parsed, b.starts = string(data), data, []int{0}
	for i, r := range b.text {
		if r == '\n' {
			b.starts = append(b.starts, i+1)
		} else if r == utf8.RuneError && !strings.HasPrefix(b.text[i:], "\ufffd") {
			data[i] = standIn
		}
	}
	var parser unstable.Parser
	parser.Reset(data)
	for current := b.root; parser.NextExpression(); {
		var err error
		switch node := parser.Expression(); node.Kind {
		case unstable.KeyValue:
			err = b.assign(current, node)
		case unstable.Table:
			current, err = b.define(b.root, node, byHeader)
		case unstable.ArrayTable:
			if current, err = b.define(b.root, node, byArrayHeader); err == nil {
				current.Kind = Array
				current = current.add(current.Key, b.lineOf(node.Child()))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if fault, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a slice of data, so their capacities differ by its offset.
		return nil, b.syntaxError(b.lineAt(cap(data)-cap(fault.Highlight)), fault.Message)
	}
	return b.root, parser.Error()
}

func (b *builder) lineAt(offset int) int {
	line, _ := slices.BinarySearch(b.starts, offset+1)
	return max(line, 1)
}

func (b *builder) lineOf(node *unstable.Node) int { return b.lineAt(int(node.Raw.Offset)) }

// standIn takes the place of each byte that is not UTF-8, which the parser would refuse.
const standIn = '?'

// textOf returns a string or a key with the file's own bytes put back for their stand-ins, written
// as escapes like those of a trace's ids.
func (b *builder) textOf(node *unstable.Node) string {
	text, next := bytes.Clone(node.Data), 0
	for i := node.Raw.Offset; i < node.Raw.Offset+node.Raw.Length; i++ {
		if b.parsed[i] == standIn {
			next += bytes.IndexByte(text[next:], standIn) + 1
			text[next-1] = b.text[i]
		}
	}
	return plaintext.Valid(string(text))
}

// define follows a node's dotted key from a table, making the tables that are missing, and returns
// the value that it names.
func (b *builder) define(at *Value, node *unstable.Node, by origin) (*Value, error) {
	for keys := node.Key(); keys.Next(); {
		if at.Kind == Array {
			at = at.Items[len(at.Items)-1]
		}
		key, line := b.textOf(keys.Node()), b.lineOf(keys.Node())
		next, allowed := at.Get(key), true
		switch {
		case next == nil:
			if next = at.add(key, line); by == byAssignment {
				next.origin = byDottedKey
			}
		case keys.IsLast():
			allowed = by == byHeader && next.origin == implied || by == byArrayHeader && next.origin == by
		case by == byAssignment:
			allowed = next.origin == byDottedKey
		default:
			allowed = next.origin != byAssignment
		}
		if !allowed {
			return nil, b.syntaxError(line, fmt.Sprintf("key %s is already defined, in line %d", key, next.Line))
		}
		at = next
	}
	at.origin = by
	return at, nil
}

func (b *builder) assign(into *Value, keyValue *unstable.Node) error {
	v, err := b.define(into, keyValue, byAssignment)
	if err != nil {
		return err
	}
	return b.fill(v, keyValue.Value())
}

func (b *builder) fill(v *Value, node *unstable.Node) (err error) {
	text := string(node.Data)
	switch node.Kind {
	case unstable.InlineTable:
		for children := node.Children(); err == nil && children.Next(); {
			err = b.assign(v, children.Node())
		}
	case unstable.Array:
		v.Kind = Array
		for children := node.Children(); err == nil && children.Next(); {
			err = b.fill(v.add(v.Key, max(v.Line, b.firstLine(children.Node()))), children.Node())
		}
	case unstable.String:
		v.Kind, v.Text = String, b.textOf(node)
	case unstable.Bool:
		v.Kind, v.Text = Bool, text
	case unstable.Integer:
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			return b.syntaxError(v.Line, "the number does not fit in 64 bits")
		}
		v.Kind, v.Text = Integer, strconv.FormatInt(n, 10)
	case unstable.Float:
		v.Kind, v.Text = Float, strings.ReplaceAll(text, "_", "")
	default:
		v.Kind, v.Text = Date, text
	}
	return err
}

// firstLine is lineOf for any value: an array has no place of its own, so its first item's counts.
func (b *builder) firstLine(node *unstable.Node) int {
	for node.Kind == unstable.Array && node.Child().Valid() {
		node = node.Child()
	}
	return b.lineOf(node)
}
