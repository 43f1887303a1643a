package requests

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

// jsonRow is a line of Mooncake's or of Qwen-Bailian's. Only the second has chat ids.
type jsonRow struct {
	Timestamp    jsontext.Value `json:"timestamp"`
	InputLength  jsontext.Value `json:"input_length"`
	OutputLength jsontext.Value `json:"output_length"`
	HashIDs      hashIDs        `json:"hash_ids"`
	ChatID       jsontext.Value `json:"chat_id"`
	ParentChatID jsontext.Value `json:"parent_chat_id"`
}

// Fields that are not read may be in any encoding.
var jsonOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true))

// readJSON reads objects one after another, on one line each or not, or in one array.
func readJSON(content io.Reader) (*Log, error) {
	text, err := io.ReadAll(plaintext.Decode(content))
	if err != nil {
		return nil, err
	}
	blankComments(text)
	log, decoder := &Log{}, jsontext.NewDecoder(bytes.NewBuffer(text), jsonOptions)
	inArray := decoder.PeekKind() == '['
	if inArray {
		_, _ = decoder.ReadToken() // It was just seen.
	}
	for line, counted := int64(1), 0; ; {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], ", \t\r\n"))
		line, counted = line+int64(bytes.Count(text[counted:start], []byte("\n"))), start
		if rest := string(text[start:min(start+1, len(text))]); inArray && rest == "]" || !inArray && rest == "" {
			if len(bytes.TrimSpace(text[start+len(rest):])) > 0 {
				return nil, fmt.Errorf("line %d: more follows the end of the array of requests", line)
			}
			return log, nil
		}
		var row jsonRow
		if err = json.UnmarshalDecode(decoder, &row, jsonOptions); err == nil {
			err = log.addJSON(&row, line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, explainJSON(err))
		}
	}
}

// blankComments turns comment lines and Markdown fences into spaces, so that lines keep their numbers.
func blankComments(text []byte) {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && strings.IndexByte("#/`", line[0]) >= 0 {
			copy(line, bytes.Repeat([]byte(" "), len(line)))
		}
	}
}

func explainJSON(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("the file is cut off in this request")
	}
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("it is not valid JSON: %w", bad.Err)
	}
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return cmp.Or(bad.Err, errors.New("a request is a JSON object with timestamp, input_length and output_length"))
	}
	return err
}

func (l *Log) addJSON(row *jsonRow, line int64) error {
	format, unit, idTokens := "mooncake", units.Millisecond, mooncakeIDTokens
	if row.ChatID != nil || row.ParentChatID != nil {
		format, unit, idTokens = "qwen-bailian", units.Second, bailianIDTokens
	}
	if l.Format != "" && l.Format != format {
		return errors.New("some requests have a chat_id, as Qwen-Bailian's do, and some have none, as Mooncake's: " +
			"the first count seconds and the second milliseconds, so keep them in separate files")
	}
	l.Format, l.HashBlockTokens = format, idTokens
	count, errTime := number("timestamp", row.Timestamp)
	prompt, errPrompt := tokens("input_length", row.InputLength)
	output, errOutput := tokens("output_length", row.OutputLength)
	if err := cmp.Or(errTime, errPrompt, errOutput); err != nil {
		return err
	}
	arrival, err := instant(count, unit)
	if err != nil {
		return fmt.Errorf("timestamp %.40s %w", row.Timestamp, err)
	}
	if unit == units.Millisecond && arrival%unit != 0 {
		l.warnf("Timestamps have fractions, and were read as milliseconds, as Mooncake's are. If they are seconds, set speedup to 0.001.")
	}
	l.add(Request{Arrival: arrival, PromptTokens: prompt, OutputTokens: output, HashIDs: row.HashIDs}, line)
	return nil
}

// number reads a finite number, in quotes or not.
func number(field string, value jsontext.Value) (float64, error) {
	if value == nil || value.Kind() == 'n' {
		return 0, fmt.Errorf("%s is missing", field)
	}
	x, err := strconv.ParseFloat(strings.Trim(string(value), `" `), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("%s %.40s is not a number", field, value)
	}
	return x, nil
}

func tokens(field string, value jsontext.Value) (int, error) {
	x, err := number(field, value)
	if err == nil && (x < 0 || x > MaxTokens || x != math.Trunc(x)) {
		return 0, fmt.Errorf("%s %.40s is not a whole number from 0 to %d", field, value, MaxTokens)
	}
	return int(x), err
}

// hashIDs are names that are only compared, so a digest in quotes or a number of any length will do.
type hashIDs []uint64

func (ids *hashIDs) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != '[' {
		return errors.New("hash_ids is not a list")
	}
	for decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		kind, name := value.Kind(), strings.Trim(string(value), `"`)
		if kind == '0' {
			name = strings.TrimSuffix(name, ".0")
		}
		if kind != '"' && (kind != '0' || strings.ContainsAny(name, ".eE")) {
			return fmt.Errorf("hash_ids has %.40s, which is neither a whole number nor a string", value)
		}
		id, err := strconv.ParseUint(name, 10, 64)
		if err != nil {
			hash := fnv.New64a()
			_, _ = io.WriteString(hash, name) // A hash never fails.
			id = hash.Sum64()
		}
		*ids = append(*ids, id)
	}
	_, err = decoder.ReadToken()
	return err
}
