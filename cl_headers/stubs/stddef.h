/* Stands in for the system's header. cffi knows size_t. */
