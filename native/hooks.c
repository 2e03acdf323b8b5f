/* hive._hooks: what a passing test costs. sandbox/assertions.py puts these calls into the tests.
 * They settle the plain cases, and hand all others to the trial in sandbox/trial.py. */
#include <Python.h>
#include <stdbool.h>
#include <structmember.h>

enum { MOST_ITEMS = 1000 }; /* in a value that is read here. It also ends a cycle */

static PyObject *trial;   /* a worker runs one at a time */
static PyObject *running; /* the steps that have been entered, the innermost last */
static PyObject *last;    /* the value that the assertion at hand would show, or NULL */
static PyObject *unrun, *unknown, *passed;

static void replace(PyObject **place, PyObject *value) {
    PyObject *before = *place;
    *place = Py_XNewRef(value);
    Py_XDECREF(before);
}

typedef struct {
    PyObject_HEAD
    PyObject *status;
} Step;

static PyTypeObject *step_type;

static PyObject *step_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments), PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        replace(&((Step *)self)->status, unrun);
    return self;
}

static PyObject *step_enter(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    if (((Step *)self)->status == unrun)
        replace(&((Step *)self)->status, unknown);
    return PyList_Append(running, self) ? NULL : Py_NewRef(Py_None);
}

static PyObject *step_exit(PyObject *self, PyObject *arguments) {
    PyObject *type, *error, *trace;
    if (!PyArg_UnpackTuple(arguments, "__exit__", 3, 3, &type, &error, &trace))
        return NULL;
    Py_ssize_t place = PyList_Size(running) - 1;
    while (place >= 0 && PyList_GetItem(running, place) != self) /* threads and tasks end in any order */
        place--;
    if (place >= 0 && PyList_SetSlice(running, place, place + 1, NULL))
        return NULL;
    return error == Py_None ? Py_NewRef(Py_False) : PyObject_CallMethod(self, "ended_by", "(O)", error);
}

static PyMethodDef step_methods[] = {
    {"__enter__", step_enter, METH_NOARGS, NULL},
    {"__exit__", step_exit, METH_VARARGS, NULL},
    {0},
};
static PyMemberDef step_members[] = {{"status", T_OBJECT_EX, offsetof(Step, status), 0, NULL}, {0}};
/* A status is a constant of the program's, so there is nothing to free. */
static PyType_Slot step_slots[] = {
    {Py_tp_new, step_new}, {Py_tp_methods, step_methods}, {Py_tp_members, step_members}, {0},
};
static PyType_Spec step_spec = {
    "hive._hooks.BaseStep", sizeof(Step), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, step_slots,
};

/* Whether it holds only Python's own types, which compare honestly. A set compares by hash, which cannot
 * be forged without knowing the answer. */
static bool is_plain(PyObject *value, int *room) {
    PyTypeObject *type = Py_TYPE(value);
    if (--*room < 0)
        return false;
    if (type == &PyLong_Type || type == &PyUnicode_Type || type == &PyBool_Type || type == &PyFloat_Type ||
        type == &PyBytes_Type || type == &PySet_Type || type == &PyFrozenSet_Type || value == Py_None)
        return true;
    bool plain = type == &PyList_Type || type == &PyTuple_Type || type == &PyDict_Type;
    Py_ssize_t place = 0;
    PyObject *key, *item;
    while (plain && type == &PyList_Type && place < PyList_Size(value))
        plain = is_plain(PyList_GetItem(value, place++), room);
    while (plain && type == &PyTuple_Type && place < PyTuple_Size(value))
        plain = is_plain(PyTuple_GetItem(value, place++), room);
    while (plain && type == &PyDict_Type && PyDict_Next(value, &place, &key, &item))
        plain = is_plain(key, room) && is_plain(item, room);
    return plain;
}

static PyObject *vet(PyObject *Py_UNUSED(module), PyObject *value) {
    int room = MOST_ITEMS;
    return is_plain(value, &room) ? Py_NewRef(value) : PyObject_CallMethod(trial, "vet", "(O)", value);
}

static PyObject *got(PyObject *module, PyObject *value) {
    replace(&last, value);
    return vet(module, value);
}

static Step *innermost(void) {
    Py_ssize_t size = PyList_Size(running);
    PyObject *step = size ? PyList_GetItem(running, size - 1) : NULL;
    return step && PyObject_TypeCheck(step, step_type) ? (Step *)step : NULL;
}

static PyObject *holds(PyObject *Py_UNUSED(module), PyObject *condition) {
    PyObject *shown = last, *verdict;
    last = NULL;
    Step *step = innermost();
    if (condition == Py_True && step && (step->status == unknown || step->status == passed)) {
        replace(&step->status, passed);
        verdict = Py_NewRef(Py_True);
    } else {
        verdict = PyObject_CallMethod(trial, "asserted", shown ? "(OO)" : "(O)", condition, shown);
    }
    Py_XDECREF(shown);
    return verdict;
}

static PyObject *report_to(PyObject *Py_UNUSED(module), PyObject *value) {
    replace(&trial, value);
    replace(&last, NULL);
    return Py_NewRef(Py_None);
}

/* Python would write the reference count of each item, and a forked worker copies every page that it writes. */
static PyObject *same_items(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *first, *second, *keys[2], *values[2];
    if (!PyArg_UnpackTuple(arguments, "same_items", 2, 2, &first, &second))
        return NULL;
    Py_ssize_t places[2] = {0, 0};
    bool same = PyDict_Check(first) && PyDict_Check(second) && PyDict_Size(first) == PyDict_Size(second);
    while (same && PyDict_Next(first, places, keys, values) && PyDict_Next(second, places + 1, keys + 1, values + 1))
        same = keys[0] == keys[1] && values[0] == values[1];
    return PyBool_FromLong(same);
}

static PyMethodDef functions[] = {
    {"vet", vet, METH_O, "Returns a value that is about to be compared, unless it would lie."},
    {"got", got, METH_O, "As `vet`, and keeps the value to show if the assertion fails."},
    {"holds", holds, METH_O, "Notes an assertion in the innermost step, and returns whether it is true."},
    {"report_to", report_to, METH_O, "Names the trial."},
    {"same_items", same_items, METH_VARARGS, "Whether two dicts hold the very same objects in the same order."},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hive._hooks", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__hooks(void) {
    PyObject *module = NULL;
    trial = Py_NewRef(Py_None);
    if ((unrun = PyUnicode_InternFromString("unrun")) && (unknown = PyUnicode_InternFromString("unknown")) &&
        (passed = PyUnicode_InternFromString("pass")) && (running = PyList_New(0)) &&
        (step_type = (PyTypeObject *)PyType_FromSpec(&step_spec)) && (module = PyModule_Create(&definition)) &&
        !PyModule_AddObjectRef(module, "running", running) && !PyModule_AddType(module, step_type))
        return module;
    Py_XDECREF(module);
    return NULL;
}
