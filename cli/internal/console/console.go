// Package console prints for the commands: results, warnings, errors and progress.
package console

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/term"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
)

// Console is where commands write: results on stdout, all else on stderr. Text may come from a
// user's file, so whatever passes through its methods has its control characters escaped.
type Console struct {
	out stickyWriter
	err io.Writer
	// colour allows escape codes on stdout, and interactive a progress bar on stderr.
	colour, interactive bool
	warned              map[string]bool
}

// New returns a console that uses colour and progress bars where these are terminals.
func New(stdout, stderr io.Writer) *Console {
	capable := os.Getenv("TERM") != "dumb"
	return &Console{
		out: stickyWriter{to: stdout}, err: stderr, warned: map[string]bool{},
		colour:      capable && isTerminal(stdout) && os.Getenv("NO_COLOR") == "",
		interactive: capable && isTerminal(stderr),
	}
}

// Out is stdout, for text that is safe already.
func (c *Console) Out() io.Writer { return &c.out }

// Stderr is for text that is safe already, and is no result.
func (c *Console) Stderr() io.Writer { return c.err }

// Err returns the first failure to write a result.
func (c *Console) Err() error { return c.out.err }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// stickyWriter remembers its first error, so that printing need not be checked line by line.
type stickyWriter struct {
	to  io.Writer
	err error
}

func (w *stickyWriter) Write(data []byte) (n int, _ error) {
	if w.err == nil {
		n, w.err = w.to.Write(data)
	}
	return n, w.err
}

// Printf writes a line of the result. Only the format may break the line.
func (c *Console) Printf(format string, args ...any) {
	fmt.Fprintf(&c.out, format+"\n", plainArgs(args)...)
}

// Notef writes a line to stderr.
func (c *Console) Notef(format string, args ...any) {
	fmt.Fprintf(c.err, format+"\n", plainArgs(args)...)
}

// Warn writes each warning that has not been written yet.
func (c *Console) Warn(warnings ...string) {
	for _, warning := range warnings {
		if !c.warned[warning] {
			c.warned[warning] = true
			c.Notef("warning: %s", warning)
		}
	}
}

// Fail writes an error, which may have several lines.
func (c *Console) Fail(err error) {
	fmt.Fprintln(c.err, "error: "+plaintext.Block(WithFlags(err)))
}

// Columns writes rows of cells in aligned columns.
func (c *Console) Columns(rows [][]string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(study.Map(row, plaintext.Line), "\t"))
	}
	_ = table.Flush() // into memory
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(&c.out, strings.TrimRight(line, " \n"))
	}
}

// jsonStyle keeps texts apart that differ only in bytes that are not UTF-8.
var jsonStyle = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.WithIndent("  "), jsontext.EscapeForHTML(false),
	json.WithMarshalers(json.MarshalToFunc(func(to *jsontext.Encoder, text string) error {
		return to.WriteToken(jsontext.String(plaintext.Valid(text)))
	})))

// JSON writes the result as indented JSON.
func (c *Console) JSON(value any) error {
	text, err := json.Marshal(value, jsonStyle)
	if err != nil {
		return err
	}
	var escaped strings.Builder
	for _, r := range string(text) {
		if r == '\n' || !steersTerminal(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(&c.out, escaped.String())
	return err
}

func steersTerminal(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

func plainArgs(args []any) []any {
	return study.Map(args, func(arg any) any {
		switch arg := arg.(type) {
		case string:
			return plaintext.Line(arg)
		case error:
			return plaintext.Line(WithFlags(arg))
		}
		return arg
	})
}

// Width is the columns that prose is wrapped to.
const Width = 100

var sizeAndUnit = regexp.MustCompile(`(\d) (([KMGTPE]i)?B\b)`)

// Paragraph writes text wrapped to Width, after a lead such as a bullet. A size stays with its unit.
func (c *Console) Paragraph(lead, text string) {
	const glue = "\ue000" // a private character, one column wide
	for _, line := range plaintext.Wrap(sizeAndUnit.ReplaceAllString(plaintext.Line(text), "${1}"+glue+"$2"), Width-len(lead)) {
		c.Printf("%s%s", lead, strings.ReplaceAll(line, glue, " "))
		lead = strings.Repeat(" ", len(lead))
	}
}
