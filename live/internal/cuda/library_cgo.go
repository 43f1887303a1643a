//go:build cgo && linux

package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t word;

// open_library reads dlerror in the same call, since the message belongs to the thread.
static void *open_library(const char *path, const char **error) {
	void *library = dlopen(path, RTLD_NOW);
	*error = library ? NULL : dlerror();
	return library;
}

// invoke calls a function of the driver with the context, if any, current on this thread.
// Every parameter is an integer or a pointer, and on 64-bit Linux spare ones are ignored.
static int invoke(word function, word push, word pop, word context, const word *a) {
	typedef int (*any)(word, word, word, word, word, word, word, word, word, word, word);
	int result = context ? ((int (*)(word))push)(context) : 0;
	if (result) return result;
	result = ((any)function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
	if (context) ((int (*)(word *))pop)(&context);
	return result;
}

#cgo noescape invoke
#cgo nocallback invoke
*/
import "C"

import (
	"errors"
	"unsafe"
)

// openLibrary returns a function that finds the library's symbols, or gives 0.
func openLibrary(path string) (func(symbol string) uintptr, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var message *C.char
	library := C.open_library(cPath, &message)
	if library == nil {
		return nil, errors.New(C.GoString(message))
	}
	return func(symbol string) uintptr {
		name := C.CString(symbol)
		defer C.free(unsafe.Pointer(name))
		return uintptr(C.dlsym(library, name))
	}, nil
}

func invoke(f *function, context uintptr, args []uintptr) code {
	var words [11]C.word
	for i, arg := range args {
		words[i] = C.word(arg)
	}
	return code(C.invoke(C.word(f.address), C.word(ctxPush.address), C.word(ctxPop.address), C.word(context), &words[0]))
}

func goString(text unsafe.Pointer) string { return C.GoString((*C.char)(text)) }
