package message

import (
	"regexp"
	"strings"
	"unicode"
)

// This file undoes what terminals, launchers, loggers and notebooks do to a message.

var (
	escapes = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, " ", `\"`, `"`, `\'`, `'`,
		`\u00a0`, " ", `\u001b`, "\x1b", `\u001B`, "\x1b", `\x1b`, "\x1b", `\u003c`, "<", `\u003e`, ">")
	// A viewer may show a colour code's escape character as something else, or drop it.
	colours = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|ESC|[\x{fffd}␛])?\[\d[0-9;]*m`)
	// labels are what stands before each line: a date, a time, a task's or a line's number, a name
	// in brackets or before a bar, or the mark of a quotation or of pytest.
	labels = regexp.MustCompile(`^(?:[\s>#│]|E |\d{4}-\d\d-\d\d[T ]|\d\d:\d\d:\d\d[\d.,:+Z-]* |\d+(?:: |\t)|` +
		`\[[^\]]*\]:?|\([^)]*pid=[^)]*\)|[\w.-]+ +\| )+`)
	// Rich's log handler ends a record's first line with the place of the call.
	callPlace = regexp.MustCompile(`^\S+\.py:\d+$`)
	taskLabel = regexp.MustCompile(`^ *\d{1,5}: `)
	rankLabel = regexp.MustCompile(`\[rank\d{1,5}\]:?`)
	// restOfNumber is how a line begins if the one before it was broken within a figure.
	restOfNumber = regexp.MustCompile(`^[\d.,]+(?:$|[KMGT]iB|B|bytes|next|byop|tag|memory_limit|\))`)
)

// unescape returns the text that a line of a JSON log, a notebook or Python's repr stands for.
// A traceback's plain line is left alone, since its backslashes are those of a Windows path.
func unescape(line string) string {
	if !strings.Contains(line, `\`) || strings.Contains(line, `File "`) && !strings.Contains(line, `\n `) {
		return line
	}
	return escapes.Replace(line)
}

func withoutColours(line string) string {
	if strings.Contains(line, "\x1b") || strings.Contains(line, "[") && strings.Contains(line, "0m") || strings.Contains(line, "[39m") {
		return colours.ReplaceAllString(line, "")
	}
	return line
}

// origin is the process that printed a line, by srun's label and torchrun's. Both may be empty.
type origin struct{ task, rank string }

// unlabel returns a line without its labels, and what they say of its origin.
func unlabel(line string) (_ string, from origin) {
	from.task = strings.TrimSpace(taskLabel.FindString(line))
	if strings.Contains(line, "[rank") {
		from.rank = strings.TrimSuffix(rankLabel.FindString(line), ":")
		line = rankLabel.ReplaceAllString(line, "")
	}
	line = strings.TrimRight(line, " ")
	if last := strings.LastIndexByte(line, ' '); last >= 0 && callPlace.MatchString(line[last+1:]) {
		line = line[:last]
	}
	return line[len(labels.FindString(line)):], from
}

// squeeze takes the blank space out of a line, since a terminal breaks a line anywhere, even in a
// number. A bar keeps two numbers apart, also if the first ends the squeezed text before this line.
func squeeze(before, line string) string {
	var out strings.Builder
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return unicode.IsSpace(r) || r == '*' || r == '│' }) {
		if endsInDigit(out.String()) && isDigit(word[0]) {
			out.WriteByte('|')
		}
		out.WriteString(word)
	}
	text := out.String()
	if text != "" && endsInDigit(before) && isDigit(text[0]) && !restOfNumber.MatchString(text) {
		return "|" + text
	}
	return text
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func endsInDigit(text string) bool { return text != "" && isDigit(text[len(text)-1]) }
