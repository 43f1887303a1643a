package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReleasedGoNamesRemain(t *testing.T) {
	var names []string
	for name, object := range exports(t) {
		names = append(names, describe(name, object)...)
	}
	requireStillThere(t, "go-names.txt", names)
}

// The tags give the columns of every table, the keys of options, and the JSON fields that are
// left out when they are empty, which a run of a command might not show.
func TestReleasedColumnsAndTagsRemain(t *testing.T) {
	var names []string
	for name, object := range exports(t) {
		structure, ok := object.Type().Underlying().(*types.Struct)
		for i := 0; ok && i < structure.NumFields(); i++ {
			for _, kind := range []string{"parquet", "json", "option"} {
				if key, _, _ := strings.Cut(reflect.StructTag(structure.Tag(i)).Get(kind), ","); key != "" && key != "-" {
					names = append(names, name+" "+kind+":"+key)
				}
			}
		}
	}
	requireStillThere(t, "tags.txt", names)
}

func TestNoExportNeedsAnInternalType(t *testing.T) {
	for name, object := range exports(t) {
		needed := []types.Type{object.Type()}
		if structure, ok := object.Type().Underlying().(*types.Struct); ok {
			for field := range structure.Fields() {
				if field.Exported() {
					needed = append(needed, field.Type())
				}
			}
		}
		for _, receiver := range []types.Type{object.Type(), types.NewPointer(object.Type())} {
			for method := range types.NewMethodSet(receiver).Methods() {
				if method.Obj().Exported() && name != "sim.Monitor" { // Its Reading has a public alias too.
					needed = append(needed, method.Type())
				}
			}
		}
		for _, part := range needed {
			assert.NotContains(t, types.TypeString(part, nil), "/internal/", name)
		}
	}
}

// exports returns what the public packages export, by names such as "sim/result.Run".
func exports(t *testing.T) map[string]types.Object {
	t.Helper()
	exportData := map[string]string{}
	for _, line := range goList(t, "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}") {
		path, file, _ := strings.Cut(line, " ")
		exportData[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exportData[path])
	})
	objects := map[string]types.Object{}
	for _, path := range goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`) {
		if strings.Contains(path+"/", "/internal/") {
			continue
		}
		pkg, err := packages.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				objects[strings.TrimPrefix(path, module)+"."+name] = pkg.Scope().Lookup(name)
			}
		}
	}
	return objects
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
