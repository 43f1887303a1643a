package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReleasedGoNamesRemain(t *testing.T) {
	exportData := map[string]string{}
	for _, line := range goList(t, "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}") {
		path, file, _ := strings.Cut(line, " ")
		exportData[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exportData[path])
	})
	var names []string
	for _, path := range goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`) {
		if strings.Contains(path+"/", "/internal/") {
			continue
		}
		pkg, err := packages.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				names = append(names, describe(strings.TrimPrefix(path, module)+"."+name, pkg.Scope().Lookup(name))...)
			}
		}
	}
	requireStillThere(t, "go-names.txt", names)
}

// describe lists all that a program can rely on in one exported name.
func describe(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s %s = %s", name, typeText(object.Type()), object.Val())}
	case *types.TypeName:
		return describeType(name, object.Type())
	default:
		return []string{name + " " + typeText(object.Type())}
	}
}

func describeType(name string, t types.Type) []string {
	var facts []string
	if types.Comparable(t) {
		facts = append(facts, name+" is comparable")
	}
	methods := types.NewMethodSet(types.NewPointer(t))
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		facts = append(facts, name+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				facts = append(facts, name+"."+field.Name()+" "+typeText(field.Type()))
			}
		}
	case *types.Interface:
		methods = types.NewMethodSet(t)
		// A new method breaks every implementation. The manual reserves that right for these three.
		if !strings.HasSuffix(name, ".Driver") && !strings.HasSuffix(name, ".Host") && !strings.HasSuffix(name, ".Trial") {
			facts = append(facts, fmt.Sprintf("%s interface of %d methods", name, methods.Len()))
		}
	default:
		facts = append(facts, name+" "+typeText(underlying))
	}
	for method := range methods.Methods() {
		if method.Obj().Exported() {
			facts = append(facts, name+"."+method.Obj().Name()+" "+typeText(method.Type()))
		}
	}
	return facts
}

// typeText leaves out packages and parameter names: a type may move behind an alias, and a
// parameter may be renamed, without breaking a program.
func typeText(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(*types.Package) string { return "" })
	}
	list := func(tuple *types.Tuple) string {
		var texts []string
		for variable := range tuple.Variables() {
			texts = append(texts, typeText(variable.Type()))
		}
		return "(" + strings.Join(texts, ", ") + ")"
	}
	return "func" + list(signature.Params()) + " " + list(signature.Results())
}
