<catalogue><book>emma</book></catalogue>
