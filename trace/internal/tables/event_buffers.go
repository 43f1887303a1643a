package tables

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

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
