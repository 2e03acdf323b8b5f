/* Python would write the reference count of each item, and a forked worker copies every page that it writes. */
#include <Python.h>

#include "binding.h"

bool hive_same_items(uintptr_t first_id, uintptr_t second_id) {
    PyObject *first = (PyObject *)first_id, *second = (PyObject *)second_id, *keys[2], *values[2];
    Py_ssize_t places[2] = {0, 0};
    PyGILState_STATE lock = PyGILState_Ensure();
    bool same = PyDict_Check(first) && PyDict_Check(second) && PyDict_Size(first) == PyDict_Size(second);
    while (same && PyDict_Next(first, places, keys, values) && PyDict_Next(second, places + 1, keys + 1, values + 1))
        same = keys[0] == keys[1] && values[0] == values[1];
    PyGILState_Release(lock);
    return same;
}
