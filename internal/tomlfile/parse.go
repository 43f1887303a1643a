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

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/table"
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
	data, err := table.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if !bytes.ContainsRune(data, '\n') {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	b := builder{root: &Value{Kind: Table, Line: 1, file: name}, lines: strings.Split(string(data), "\n")}
	// The decoder enforces what the parser does not: no key twice, numbers in range.
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		return nil, b.syntaxError(err)
	}
	return b.build(data)
}

// builder makes the tree of a document that is known to be valid.
type builder struct {
	root   *Value
	lines  []string
	starts []int // the offset of each line
}

func (b *builder) syntaxError(err error) error {
	cause := printable(strings.TrimPrefix(err.Error(), "toml: "))
	decodeErr, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: not valid TOML: %s", b.root.file, cause)
	}
	line, _ := decodeErr.Position()
	line = min(max(line, 1), len(b.lines))
	text := strings.TrimSpace(b.lines[line-1])
	return fmt.Errorf("%s:%d: not valid TOML: %s%s\n    %s", b.root.file, line, cause, syntaxHint(text), printable(text))
}

var bareGroups = regexp.MustCompile(`^\d{1,3}([,. ']\d{3})+\s*(#|$)`)

// syntaxHint names the slips that people make most.
func syntaxHint(line string) string {
	_, value, found := strings.Cut(line, "=")
	value = strings.TrimSpace(value)
	switch {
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
	offset := 0
	for _, line := range b.lines {
		b.starts = append(b.starts, offset)
		offset += len(line) + 1
	}
	var parser unstable.Parser
	parser.Reset(data)
	current := b.root
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.KeyValue:
			b.assign(current, node)
		case unstable.Table:
			current = b.descend(b.root, node)
		case unstable.ArrayTable:
			array := b.descend(b.root, node)
			array.Kind = Array
			current = array.add(array.Key, b.lineOf(node.Child()))
		}
	}
	if err := parser.Error(); err != nil {
		return nil, b.syntaxError(err)
	}
	return b.root, nil
}

func (b *builder) lineOf(node *unstable.Node) int {
	line, _ := slices.BinarySearch(b.starts, int(node.Raw.Offset)+1)
	return line
}

// descend follows a node's dotted key from a table, making the tables that are missing.
func (b *builder) descend(at *Value, node *unstable.Node) *Value {
	for keys := node.Key(); keys.Next(); {
		if at.Kind == Array {
			at = at.Items[len(at.Items)-1]
		}
		key := string(keys.Node().Data)
		next := at.Get(key)
		if next == nil {
			next = at.add(key, b.lineOf(keys.Node()))
		}
		at = next
	}
	return at
}

func (b *builder) assign(into *Value, keyValue *unstable.Node) {
	b.fill(b.descend(into, keyValue), keyValue.Value())
}

func (b *builder) fill(v *Value, node *unstable.Node) {
	text := string(node.Data)
	switch node.Kind {
	case unstable.InlineTable:
		for children := node.Children(); children.Next(); {
			b.assign(v, children.Node())
		}
	case unstable.Array:
		v.Kind = Array
		for children := node.Children(); children.Next(); {
			b.fill(v.add(v.Key, max(v.Line, b.firstLine(children.Node()))), children.Node())
		}
	case unstable.String:
		v.Kind, v.Text = String, text
	case unstable.Bool:
		v.Kind, v.Text = Bool, text
	case unstable.Integer:
		n, _ := strconv.ParseInt(text, 0, 64)
		v.Kind, v.Text = Integer, strconv.FormatInt(n, 10)
	case unstable.Float:
		v.Kind, v.Text = Float, strings.ReplaceAll(text, "_", "")
	default:
		v.Kind, v.Text = Date, text
	}
}

// firstLine is lineOf for any value: an array has no place of its own, so its first item's counts.
func (b *builder) firstLine(node *unstable.Node) int {
	for node.Kind == unstable.Array && node.Child().Valid() {
		node = node.Child()
	}
	return b.lineOf(node)
}
